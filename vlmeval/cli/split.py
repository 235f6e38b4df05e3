"""What `split` prints."""

import os
from decimal import Decimal
from pathlib import Path

from vlmeval.data.splitting.split import WHOLE_ROWS, Split, outputs
from vlmeval.remedies import shell_line
from vlmeval.reports.terminal import say, say_path, show_warnings


def show(split: Split, out: Path, other_flags: list[str]) -> None:
    """`other_flags` are those that another file needs too, to be split alike."""
    parts = [outputs(scan.path, out) for scan in split.scans]
    for scan, (train, held_out) in zip(split.scans, parts, strict=True):
        count = scan.held_out(split.share)
        say(f"{scan.path.name}: {scan.rows:,} rows", "bold")
        say_path(f"  {scan.rows - count:>11,} to train on:", train)
        say_path(f"  {count:>11,} held out:   ", held_out)
        if scan.broken:
            cause = f"{scan.first_broken} is not a JSON object. Such lines ({scan.broken:,}) stay in the training file."
            show_warnings([cause])
        if group := scan.large_group():
            show_warnings([f"{group:.0%} of the rows have one picture or first question, and one side. {WHOLE_ROWS}"])
    if count := split.pictures_on_both_sides:
        show_warnings([f"{count:,} pictures are on both sides. Each held-out row also has one that is not trained on."])

    say("\nTrain from weights that have not seen these rows. MiniMind's trainers take:")
    for train, _ in parts:
        _command("--data_path", os.path.abspath(train))  # They are run from another folder.
    say("Then score each checkpoint:")
    _command("vlmeval", "run", "MODEL", *(str(held_out) for _, held_out in parts))
    say("To hold the same pictures and texts out of another file:")
    _command(
        "vlmeval", "split", "FILE", "--hold-out", f"{Decimal(str(split.share)):f}", *other_flags, "--out", str(out)
    )


def _command(*words: str) -> None:
    say_path(" ", shell_line(words))
