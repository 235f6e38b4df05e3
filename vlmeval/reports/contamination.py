"""What the contamination checks found."""

from collections.abc import Iterator
from pathlib import Path

from vlmeval.reports import terminal
from vlmeval.reports.files import publish_tables
from vlmeval.reports.tables import Table, figure_cells, figure_titles
from vlmeval.store.files import write_lines
from vlmeval.store.outputs import Contamination

_SHOWN = 10
_TESTS = {"ngram": "13 words in a row", "substring": "50 characters, or a whole short item", "picture": "a picture"}


def publish(found: Contamination, folder: Path) -> None:
    write_lines(folder / "contamination.jsonl", found.items)
    publish_tables(dict(_sections(found)), found.notices, folder / "contamination.md")
    terminal.say_path("Every item:", folder / "contamination.jsonl")


def _sections(found: Contamination) -> Iterator[tuple[str, Table]]:
    flagged = [item for item in found.items if item.flagged]
    if found.searched:
        rows = [[about, f"{sum(test in item.evidence for item in flagged):,}"] for test, about in _TESTS.items()]
        title = f"{found.task}: {len(flagged):,} of {len(found.items):,} items are flagged"
        yield title, Table(["found in the corpus", "items"], rows)
    if found.scores:
        rows = [[name, f"{part.n:,}", *figure_cells(part.figure)] for name, part in found.scores.items()]
        yield "The run's score", Table(["items", "count", *figure_titles(found.metric)], rows)
    if flagged:
        rows = []
        for item in flagged[:_SHOWN]:
            evidence = next(iter(item.evidence.values()))
            rows.append([item.id, f"{evidence.place}: {(evidence.passage or 'a near-duplicate')[:160]}"])
        yield f"Matching passages (the first {len(rows)})", Table(["id", "where"], rows, text_columns=2)
    if suspects := [(item.min_k, item) for item in found.items if isinstance(item.min_k, float)]:
        suspects.sort(key=lambda suspect: -suspect[0])
        rows = [[item.id, item.text[:50], f"{min_k:.2f}"] for min_k, item in suspects[:_SHOWN]]
        yield "Most suspect by Min-K% Prob", Table(["id", "text", "min-k"], rows, text_columns=2)
