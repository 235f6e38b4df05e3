"""Redraw the fixed built-in sets. If they change, raise their tasks' versions: old scores no longer compare."""

import json

from text_tasks.builtin import PAIR_ITEMS, PAIRS_FILE, pairs
from vision_tasks import builtin

SEED = 0

if __name__ == "__main__":
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in pairs.rows(PAIR_ITEMS, SEED))
    PAIRS_FILE.write_text("".join(lines), encoding="utf-8")
    for kind in ("scenes", "ocr"):
        builtin.items.store(builtin.archive(kind), builtin.deal(kind, None, SEED))
