"""What the contamination checks found."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import UNSET

from vlmeval.languages import tr
from vlmeval.reports import formatting, terminal
from vlmeval.reports.files import publish_tables
from vlmeval.reports.tables import Table, estimate_cells, estimate_titles
from vlmeval.store.files import write_lines
from vlmeval.store.outputs import Contamination

_SHOWN = 10


def publish(found: Contamination, folder: Path) -> None:
    write_lines(folder / "contamination.jsonl", found.items)
    publish_tables(dict(_sections(found)), [*found.notices, *_caveats(found)], folder / "contamination.md")
    terminal.say_path(tr("Every item:"), folder / "contamination.jsonl")


def _caveats(found: Contamination) -> Iterator[str]:
    if found.searched:
        yield "Overlap finds copies. An item that is not flagged may be there reworded or translated."
    if any(item.min_k is not UNSET for item in found.items):
        yield "Min-K% Prob ranks suspects and proves nothing: easy text ranks high too. It flags no item."


def _sections(found: Contamination) -> Iterator[tuple[str, Table]]:
    flagged = [item for item in found.items if item.flagged]
    if found.searched:
        tests = {
            "ngram": tr("13 words in a row"),
            "substring": tr("50 characters, or a whole short item"),
            "picture": tr("a picture"),
        }
        rows = [[about, f"{sum(test in item.evidence for item in flagged):,}"] for test, about in tests.items()]
        title = tr(
            "{task}: {count:,} of {total:,} items are flagged",
            task=found.task,
            count=len(flagged),
            total=len(found.items),
        )
        yield title, Table([tr("found in the corpus"), tr("items")], rows)
    if found.scores:
        rows = [[tr(name), f"{part.n:,}", *estimate_cells(part.estimate)] for name, part in found.scores.items()]
        title = formatting.tagged(tr("The run's score"), [tr("partial")] if found.run_is_partial else [])
        yield title, Table(["", tr("items"), *estimate_titles(found.metric)], rows)
    if flagged:
        rows = []
        for item in flagged[:_SHOWN]:
            evidence = next(iter(item.evidence.values()))
            seen = evidence.passage if evidence.bits_apart is None else tr("a near-duplicate")
            rows.append([item.id, f"{evidence.place}: {seen[:160]}" if seen else evidence.place])
        yield (
            tr("Matching passages (the first {count})", count=len(rows)),
            Table(["id", tr("where")], rows, text_columns=2),
        )
    if suspects := [(item.min_k, item) for item in found.items if isinstance(item.min_k, float)]:
        suspects.sort(key=lambda suspect: -suspect[0])
        rows = [[item.id, item.text[:50], f"{min_k:.2f}"] for min_k, item in suspects[:_SHOWN]]
        yield tr("Most suspect by Min-K% Prob"), Table(["id", tr("text"), "min-k"], rows, text_columns=2)
