"""What `split` prints."""

import os
from decimal import Decimal
from pathlib import Path

from vlmeval.data.splitting import outputs
from vlmeval.data.splitting.draws import Rule
from vlmeval.data.splitting.split import Scan, Split
from vlmeval.languages import tr
from vlmeval.options import SEED
from vlmeval.remedies import shell_line
from vlmeval.reports.terminal import say, say_path, show_warnings


def show(split: Split, out: Path, rule: Rule) -> None:
    for scan in split.scans:
        _show_file(scan, split.share, out)
    if count := split.pictures_on_both_sides:
        shared = tr("{count:,} pictures are on both sides, but every held-out row has one that is not.", count=count)
        show_warnings([shared])

    parts = [outputs(scan.path, out) for scan in split.scans]
    say()
    say(tr("Train from weights that have not seen these rows. MiniMind's trainers take:"))
    for train, _ in parts:
        _command("--data_path", os.path.abspath(train))  # They are run from another folder.
    say(tr("Then score each checkpoint:"))
    _command("vlmeval", "run", "MODEL", *(str(held_out) for _, held_out in parts))

    flags = ["--hold-out", f"{Decimal(str(split.share)):f}"]
    if rule.seed != SEED:
        flags += ["--seed", str(rule.seed)]
    for role, column in rule.columns.items():
        flags += ["--column", f"{role}={column}"]
    if rule.whole_rows:
        flags.append("--whole-rows")
    say(tr("To hold the same pictures and texts out of another file:"))
    _command("vlmeval", "split", "FILE", *flags, "--out", str(out))


def _show_file(scan: Scan, share: float, out: Path) -> None:
    train, held_out = outputs(scan.path, out)
    count = scan.held_out(share)
    say(tr("{file}: {count:,} rows", file=scan.path.name, count=scan.rows), "bold")
    say_path(f"  {scan.rows - count:>9,} " + tr("to train on:"), train)
    say_path(f"  {count:>9,} " + tr("held out:"), held_out)
    warnings = []
    if scan.broken:
        warnings.append(
            tr(
                "{count:,} broken lines stay in the training file, and a trainer may stop at them. First: {place}.",
                count=scan.broken,
                place=scan.first_broken,
            )
        )
    if group := scan.large_group():
        warnings.append(
            tr(
                "{share:.0%} of the rows have one picture or first question, and so are all on one side. "
                "--whole-rows keeps only equal rows together.",
                share=group,
            )
        )
    show_warnings(warnings)


def _command(*words: str) -> None:
    say_path(" ", shell_line(words))
