"""A judge's pairwise verdicts, with its own faults beside them."""

from pathlib import Path

from vlmeval.languages import tr
from vlmeval.reports import formatting, terminal
from vlmeval.reports.files import publish_tables
from vlmeval.reports.tables import Table
from vlmeval.store.files import write_record
from vlmeval.store.outputs import JudgedPair, Judgement


def publish(judgement: Judgement, folder: Path) -> None:
    sections: dict[str, Table] = {}
    for pair in judgement.pairs:
        title = tr("{task}: {run} against {base} (model-judged)", task=pair.task, run=pair.second, base=pair.first)
        header = ["", tr("items"), tr("wins"), tr("ties"), tr("losses"), tr("share"), tr("95% interval")]
        table = sections.setdefault(title, Table(header, []))
        table.rows.append(_pair_row(pair))
    if judgement.ratings:
        ranked = sorted(judgement.ratings.items(), key=lambda item: -(item[1].value or 0))
        rows = [
            [name, f"{rating.value:.0f}", formatting.span(f"{rating.low:.0f}", f"{rating.high:.0f}")]
            for name, rating in ranked
        ]
        header = [tr("run"), tr("rating"), tr("95% interval")]
        sections[tr("Bradley-Terry ratings (model-judged)")] = Table(header, rows)
    rows = []
    for name, estimate in judgement.faults.items():
        rows.append([tr(name.replace("_", " ")), formatting.score(estimate), formatting.interval(estimate)])
    sections[tr("The judge, {name}", name=judgement.judge.name)] = Table(["", tr("share"), tr("95% interval")], rows)

    write_record(folder / "judge.json", judgement)
    publish_tables(sections, judgement.notices, folder / "judge.md")
    terminal.say_path(tr("Verdicts:"), folder / "judge.json")


def _pair_row(pair: JudgedPair) -> list[str]:
    """As the second player sees it."""
    counts = [f"{(share.value or 0) * pair.n:.0f}" for share in (pair.second_wins, pair.ties, pair.first_wins)]
    share = pair.second_share
    return [pair.category or tr("all"), str(pair.n), *counts, formatting.score(share), formatting.interval(share)]
