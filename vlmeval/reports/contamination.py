"""What the contamination checks found."""

from pathlib import Path

from vlmeval.analysis.contamination.checking import Findings
from vlmeval.records import dumps
from vlmeval.reports import terminal, wording
from vlmeval.reports.files import publish_tables
from vlmeval.reports.tables import Table
from vlmeval.runs.folder import write_file

_SHOWN = 10


def publish(findings: Findings, folder: Path) -> None:
    items, flagged = findings.items, [item for item in findings.items if item["flagged"]]
    sections = {}
    if findings.searched:
        tests = {
            "ngram": "13 words in a row",
            "substring": "50 characters, or a whole short item",
            "picture": "a picture",
        }
        rows = [[about, f"{sum(test in item['evidence'] for item in items):,}"] for test, about in tests.items()]
        title = f"{findings.task}: {len(flagged):,} of {len(items):,} items are flagged"
        sections[title] = Table(["found in the corpus", "items"], rows)
    if findings.scores:
        rows = [
            [part, f"{f['n']:,}", wording.score(f), wording.interval(f), wording.chance(f)]
            for part, f in findings.scores.items()
        ]
        sections["The run's score"] = Table(["items", "count", findings.metric, "95% interval", "chance"], rows)
    if flagged:
        first = [(item["id"], next(iter(item["evidence"].values()))) for item in flagged[:_SHOWN]]
        rows = [[name, f"{found['place']}: {found.get('passage', 'a near-duplicate')[:160]}"] for name, found in first]
        sections[f"Matching passages (the first {len(rows)})"] = Table(["id", "where"], rows, text_columns=2)
    if ranked := sorted((item for item in items if item.get("min_k") is not None), key=lambda item: -item["min_k"]):
        rows = [[item["id"], item["text"][:50], f"{item['min_k']:.2f}"] for item in ranked[:_SHOWN]]
        sections["Most suspect by Min-K% Prob"] = Table(["id", "text", "min-k"], rows, text_columns=2)
    write_file(folder / "contamination.jsonl", (dumps(item) + "\n" for item in items))
    publish_tables(sections, list(map(str, findings.notes)), folder / "contamination.md")
    terminal.say_path("Every item:", folder / "contamination.jsonl")
