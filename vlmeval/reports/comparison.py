"""A comparison, in the terminal, Markdown and HTML."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from vlmeval.errors import some
from vlmeval.records import dumps
from vlmeval.reports import html, terminal, wording
from vlmeval.reports.files import as_markdown
from vlmeval.reports.tables import Table
from vlmeval.reports.wording import markdown
from vlmeval.runs.comparison import SAME
from vlmeval.runs.folder import RunFolder, write_file

Entry = Mapping[str, Any]
MAX_FLIPS = 300  # Shown for each pair. comparison.json has them all.
KEY = (
    "Differences are paired on items, with 95% intervals. p is corrected for the number of comparisons. "
    "Where there is no detectable difference, gap is the smallest that these items would usually show."
)


def label(name: str, task: Entry) -> str:
    marks = ["partial"] * any(score and score["partial"] for score in task["scores"]) + ["model-judged"] * task[
        "model_judged"
    ]
    return f"{name} ({', '.join(marks)})" if marks else name


def scores_table(comparison: Entry) -> Table:
    """A row for each run of each task, which fits any number of runs in 80 columns."""
    rows = []
    for name, task in comparison["tasks"].items():
        for at, (run, score) in enumerate(zip(comparison["runs"], task["scores"], strict=True)):
            figure, items = score or {}, f"{score['n']:,}" if score else ""
            first = (label(name, task), wording.metric_label(task["metric"], figure), "")[min(at, 2)]
            rows.append(
                [first, run["label"], items, wording.score(figure), wording.interval(figure), wording.chance(figure)]
            )
    return Table(["task", "run", "items", "score", "95% interval", "chance"], rows, text_columns=2)


def smallest_gap(row: Entry) -> str:
    return wording.number(row["difference"]["detectable"], row["after"]["percent"]) if row["verdict"] == SAME else ""


def pair_table(pair: Entry, brief: bool = False) -> Table:
    """`brief` leaves out the categories that show no difference, where they are many."""
    rows = []
    for row in pair["rows"]:
        if not (brief and len(pair["rows"]) > 20 and row["axis"] and row["verdict"] == SAME):
            name = row_name(pair, row)
            gap = wording.gap(row["difference"], row["after"]["percent"])
            rows.append([name, row["verdict"], gap, wording.p_value(row["corrected_p"]), smallest_gap(row)])
    return Table(["", "verdict", "difference", "p", "gap"], rows, text_columns=2)


def row_name(pair: Entry, row: Entry) -> str:
    if not row["axis"]:
        return wording.metric_label(row["metric"], row["after"])
    several = len({other["axis"] for other in pair["rows"]}) > 2
    return f"{row['axis']}: {row['category']}" if several else str(row["category"])


def flips_sentence(pair: Entry, listed: int) -> str:
    counts = Counter(flip["change"] for flip in pair["flips"])
    ids = {
        change: some((flip["id"] for flip in pair["flips"] if flip["change"] == change), listed) for change in counts
    }
    return " ".join(
        f"{change.capitalize()}: {counts[change]} ({ids[change]})." for change in ("fixed", "broken") if counts[change]
    )


def show(comparison: Entry) -> None:
    terminal.show_table(scores_table(comparison))
    for name, task in comparison["tasks"].items():
        for pair in task["pairs"]:
            terminal.say()
            terminal.say(f"{label(name, task)}: {pair['run']} against {pair['base']}", "bold")
            table = pair_table(pair, brief=True)
            terminal.show_table(table)
            terminal.say()
            if hidden := len(pair["rows"]) - len(table.rows):
                terminal.say(f"{hidden} more categories show {SAME}.", indent=2)
            if pair["flips"]:
                terminal.say(flips_sentence(pair, 3), indent=2)
    terminal.say()
    terminal.say(KEY, "dim")
    terminal.show_warnings(comparison["notes"])


def write(comparison: Entry, folder: Path) -> None:
    pairs = [pair for task in comparison["tasks"].values() for pair in task["pairs"]]
    digests = {digest for pair in pairs for flip in pair["flips"][:MAX_FLIPS] for digest in flip["pictures"]}
    pictures: dict[str, str] = {}
    for run in comparison["runs"]:
        pictures |= html.thumbnails(RunFolder(Path(run["folder"])), digests - pictures.keys())
    helpers = {"label": label, "smallest_gap": smallest_gap, "row_name": row_name, "key": KEY, "max_flips": MAX_FLIPS}
    write_file(folder / "comparison.html", html.render("comparison.html", **comparison, pictures=pictures, **helpers))
    write_file(folder / "comparison.md", "\n\n".join(_markdown_blocks(comparison)) + "\n")
    write_file(folder / "comparison.json", dumps(comparison, indent=1) + "\n")


def _markdown_blocks(comparison: Entry) -> Iterator[str]:
    yield "## Comparison"
    yield from (f"- {markdown(note)}" for note in comparison["notes"])
    yield as_markdown(scores_table(comparison))
    yield KEY
    for name, task in comparison["tasks"].items():
        for pair in task["pairs"]:
            yield "### " + markdown(f"{label(name, task)}: {pair['run']} against {pair['base']}")
            yield as_markdown(pair_table(pair))
            yield markdown(flips_sentence(pair, MAX_FLIPS))
