"""A judge's pairwise verdicts, with its own faults beside them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vlmeval.records import dumps
from vlmeval.reports import terminal, wording
from vlmeval.reports.files import publish_tables
from vlmeval.reports.tables import Table
from vlmeval.runs.folder import write_file


def publish(outcome: Mapping[str, Any], folder: Path) -> None:
    sections: dict[str, Table] = {}
    for pair in outcome["pairs"]:
        title = f"{pair['task']}: {pair['second']} against {pair['first']} (model-judged)"
        table = sections.setdefault(title, Table(["", "items", "wins", "ties", "losses", "share", "95% interval"], []))
        counts = [f"{pair[name]['value'] * pair['n']:.0f}" for name in ("second_wins", "ties", "first_wins")]
        share = pair["second_share"]
        table.rows.append(
            [pair["category"] or "all", str(pair["n"]), *counts, wording.score(share), wording.interval(share)]
        )
    if "ratings" in outcome:
        ranked = sorted(outcome["ratings"].items(), key=lambda item: -item[1]["value"])
        rows = [
            [name, f"{rating['value']:.0f}", f"{rating['low']:.0f} to {rating['high']:.0f}"] for name, rating in ranked
        ]
        sections["Bradley-Terry ratings (model-judged)"] = Table(["run", "rating", "95% interval"], rows)
    faults = [[name.replace("_", " "), wording.score(f), wording.interval(f)] for name, f in outcome["faults"].items()]
    sections[f"The judge, {outcome['judge']['name']}"] = Table(["", "share", "95% interval"], faults)
    write_file(folder / "judge.json", dumps(outcome, indent=1) + "\n")
    publish_tables(sections, outcome["warnings"], folder / "judge.md")
    terminal.say_path("Verdicts:", folder / "judge.json")
