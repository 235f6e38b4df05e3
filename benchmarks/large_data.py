"""Data of VQAv2's size and shape, with made-up questions, and one very long text."""

import io
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

VQAV2_ITEMS = 214_354
_WORDS = [f"{start}{end}" for start in ("bal", "cor", "dun", "fen", "gil", "hum") for end in range(2000)]
_KINDS = {"yes/no": (38, ["yes", "no"]), "number": (13, list(map(str, range(12)))), "other": (49, _WORDS)}
_OPENINGS = {"yes/no": "Is the", "number": "How many", "other": "What is the"}


def _row(number: int, draw: random.Random) -> dict:
    [kind] = draw.choices(list(_KINDS), [share for share, _ in _KINDS.values()])
    pool = _KINDS[kind][1]
    usual = pool[int(len(pool) * draw.random() ** 3)]
    answers = [usual if draw.random() < 0.75 else draw.choice(pool) for _ in range(10)]
    picture = io.BytesIO()
    Image.new("RGB", (8, 8), number // 5 * 300).save(picture, "PNG")  # Five questions on each, as in VQAv2.
    return {
        "answers": [{"answer": one, "answer_confidence": "yes", "answer_id": at} for at, one in enumerate(answers)],
        "answer_type": kind,
        "question_id": number,
        "question": f"{_OPENINGS[kind]} {' '.join(draw.choices(_WORDS, k=4))}?",
        "image": {"bytes": picture.getvalue(), "path": None},
    }


def vqav2(root: Path, items: int) -> Path:
    """A data root, with two files of predictions beside it. One is right half of the time, and one a little more."""
    file = root / "lmms-lab-encoder/VQAv2/default/validation.parquet"
    if not file.exists():
        draw = random.Random(0)
        rows = [_row(number, draw) for number in range(items)]
        file.parent.mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(rows), file, row_group_size=100)
        for name, skill in (("a", 0.5), ("b", 0.55)):
            with (root / f"{name}.jsonl").open("w", encoding="utf-8") as lines:
                for row in rows:
                    knows = draw.random() < skill
                    reply = row["answers"][0]["answer"] if knows else draw.choice(_KINDS[row["answer_type"]][1])
                    print(json.dumps({"id": row["question_id"], "prediction": f"{reply.capitalize()}."}), file=lines)
    return root


def long_text(file: Path, megabytes: int) -> Path:
    """Lines of words, with no blank line."""
    draw = random.Random(0)
    words = ["the", "of", "and", "a", "model", "reads", "every", "line", "中文", "which", "people", "wrote", "there"]
    with file.open("wb") as lines:
        while lines.tell() < megabytes * 10**6:
            lines.write(" ".join(draw.choices(words, k=14)).encode() + b".\n")
    return file
