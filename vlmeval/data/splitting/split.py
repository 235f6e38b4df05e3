"""Split files in two passes. The first takes every row's draw, so that a bad split is refused before it is written."""

import contextlib
import filecmp
import os
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vlmeval.atomic import replacing
from vlmeval.data.columns import CellError
from vlmeval.data.picture_cells import PictureCells
from vlmeval.data.splitting import is_training_part, outputs
from vlmeval.data.splitting.draws import Rule, draws
from vlmeval.data.splitting.formats import Format, open_format
from vlmeval.data.splitting.shares import share_for
from vlmeval.errors import VlmevalError, some
from vlmeval.languages import tr
from vlmeval.options import SEED
from vlmeval.records import Progress

_NO_ROW = 2.0  # The draw of a blank or broken line. It is above every share, so the line stays in training.
_SAMPLE = 50_000  # Rows, in which a large group is looked for.
_LARGE_SHARE, _LARGE_COUNT = 0.05, 50
_SLACK = 25  # Rows. So many more or fewer than were asked for are only chance.
_GROUPED = "Many have one picture or first question, and so stay together. --whole-rows keeps only equal rows together."


@dataclass
class Scan:
    """What the first pass keeps of a file: 8 bytes for a row, and as many for each further picture."""

    path: Path
    format: Format
    draws: "array[float]" = field(default_factory=lambda: array("d"))
    """Each row's least."""
    further: "array[float]" = field(default_factory=lambda: array("d"))
    """The other draws of the rows with several pictures."""
    further_of: "array[float]" = field(default_factory=lambda: array("d"))
    """For each of those, its row's least."""
    rows: int = 0
    broken: int = 0
    first_broken: str = ""

    def held_out(self, share: float) -> int:
        return int(np.count_nonzero(np.asarray(self.draws) < share))

    def large_group(self) -> float:
        """The share of its rows that have one draw, if that is enough to make the two sides unlike. Else 0."""
        step = 1 + len(self.draws) // _SAMPLE
        sample = Counter(draw for draw in self.draws[::step] if draw != _NO_ROW)
        largest = max(sample.values(), default=0)
        is_large = largest >= max(_LARGE_COUNT, _LARGE_SHARE * sample.total())
        return largest / sample.total() if is_large else 0


@dataclass(frozen=True)
class Split:
    share: float
    scans: list[Scan]
    pictures_on_both_sides: int
    """A row with several pictures is held out for one of them, and another may be in a training row too."""


def split(paths: Sequence[Path], amount: int | float, out: Path, rule: Rule, progress: Progress) -> Split:
    """`amount` is a count for all the files together, or a share."""
    names = Counter(path.name.casefold() for path in paths)
    if namesakes := [str(path) for path in paths if names[path.name.casefold()] > 1]:
        raise VlmevalError(
            "{files} have one name, and so would their parts. Split each into its own --out, with one share.",
            files=some(namesakes),
        )
    if out.exists() and not out.is_dir():
        raise VlmevalError("--out names a folder, and {out} is a file.", out=out)
    for path in filter(is_training_part, paths if rule.seed == SEED else ()):  # Its low draws are gone.
        raise VlmevalError(
            "{path} has been split already. To hold more rows out of it, pass another --seed.", path=path
        )
    scans = [Scan(path, open_format(path)) for path in paths]
    for scan in scans:
        _read(scan, out, rule, progress)
    share = _share(amount, scans)
    for scan in scans:
        _check_sides(scan, share)
    _check_amount(amount, scans, share)
    _write(scans, share, out, progress)
    return Split(share, scans, _pictures_on_both_sides(scans, share))


def _read(scan: Scan, out: Path, rule: Rule, progress: Progress) -> None:
    pictures = PictureCells(scan.path.parent, required=True)
    shown = -1
    unknown = 0
    for row, done in scan.format.rows():
        least = _NO_ROW
        if row and row.cells:
            try:
                (least, *others), is_known = draws(row, pictures, rule)
            except CellError as error:
                raise VlmevalError(
                    "{place}: {fault}. A picture's content decides its side, so it must be found: its path may start "
                    "beside the file, or in the folder where you run this.",
                    place=row.place,
                    fault=error,
                ) from error
            scan.further.extend(others)
            scan.further_of.extend([least] * len(others))
            scan.rows += 1
            unknown += not is_known
        elif row:
            scan.broken += 1
            scan.first_broken = scan.first_broken or row.place
        scan.draws.append(least)
        if int(100 * done) > shown:
            shown = int(100 * done)
            progress(tr("reading {file}", file=scan.path.name), shown, 100)
    if scan.broken > scan.rows:  # Its rows span lines, and would be torn apart.
        raise VlmevalError(
            "{place} is not a whole row, nor is most of the file. Save it with one JSON object on each line, "
            "or as one array of them.",
            place=scan.first_broken,
        )
    if not scan.rows:
        raise VlmevalError("{file} has no rows of data.", file=scan.path)
    if 2 * unknown > scan.rows:  # One picture or text could then be on both sides.
        raise VlmevalError(
            "Most rows of {path} have no picture, question or text under a name that we know. Name the column with "
            "--column image=NAME or --column text=NAME, or pass --whole-rows to keep only equal rows together.",
            path=scan.path,
        )
    if not pictures.are_found_from(out):
        raise VlmevalError(
            "The pictures' paths in {path} would lead nowhere from {out}. Pass --out {folder}",
            path=scan.path,
            out=out,
            folder=scan.path.parent,
        )


def _share(amount: int | float, scans: Sequence[Scan]) -> float:
    if isinstance(amount, float):
        return amount
    rows = sum(scan.rows for scan in scans)
    if amount >= rows:
        raise VlmevalError(
            "There are {rows:,} rows, so --hold-out {amount} leaves none to train on. Try 10%.",
            rows=rows,
            amount=amount,
        )
    every = np.concatenate([scan.draws for scan in scans])
    every.sort()
    return share_for(amount, every[:rows])


def _check_sides(scan: Scan, share: float) -> None:
    held_out = scan.held_out(share)
    if 0 < held_out < scan.rows:
        return
    remedy = tr(
        "Pass a smaller --hold-out, or another --seed." if held_out else "Pass a larger --hold-out, or another --seed."
    )
    is_one_group = scan.rows > 1 and len(set(scan.draws[:_SAMPLE]) - {_NO_ROW}) == 1
    if is_one_group or scan.large_group() > 0.5:
        remedy = tr(_GROUPED)
    raise VlmevalError(
        "None of the {rows:,} rows of {path} would be to train on. {remedy}"
        if held_out
        else "None of the {rows:,} rows of {path} would be held out. {remedy}",
        rows=scan.rows,
        path=scan.path,
        remedy=remedy,
    )


def _check_amount(amount: int | float, scans: Sequence[Scan], share: float) -> None:
    """A large group may fall among the held-out rows, or stand in the way of a count."""
    held_out = sum(scan.held_out(share) for scan in scans)
    is_count = isinstance(amount, int)
    wanted = amount if is_count else amount * sum(scan.rows for scan in scans)
    # A row has a chance for each of its pictures.
    chances = 1 if is_count else 1 + sum(len(scan.further) for scan in scans) / sum(scan.rows for scan in scans)
    if held_out > 2 * wanted * chances + _SLACK or (is_count and wanted > 2 * held_out + _SLACK):
        raise VlmevalError(
            "{held_out:,} rows would be held out, and not about {wanted:,.0f}. {remedy!t} Or try another --seed.",
            held_out=held_out,
            wanted=wanted,
            remedy=_GROUPED,
        )


def _write(scans: Sequence[Scan], share: float, out: Path, progress: Progress) -> None:
    """No file gets its name until all are whole."""
    with contextlib.ExitStack() as stack:
        for scan in scans:
            targets = outputs(scan.path, out)
            partials = [stack.enter_context(replacing(target)) for target in targets]
            scan.format.copy(_sides(scan, share, progress), partials)
            progress(tr("writing {file}", file=scan.path.name), 100, 100)
            for target, partial in zip(targets, partials, strict=True):
                # Not even an earlier split of ours is replaced, as a model may have been trained on it.
                if os.path.lexists(target) and not (target.is_file() and filecmp.cmp(target, partial, shallow=False)):
                    raise VlmevalError(
                        "{target} is there already, with other rows. Move it, or choose another --out.", target=target
                    )


def _sides(scan: Scan, share: float, progress: Progress) -> Iterator[bool]:
    step = 1 + len(scan.draws) // 100
    for number, draw in enumerate(scan.draws):
        if number % step == 0:
            progress(tr("writing {file}", file=scan.path.name), 100 * number // len(scan.draws), 100)
        yield draw < share


def _pictures_on_both_sides(scans: Sequence[Scan], share: float) -> int:
    further = np.concatenate([scan.further for scan in scans])
    is_held_out = np.concatenate([scan.further_of for scan in scans]) < share
    doubtful = set(further[is_held_out & (further >= share)].tolist())
    if not doubtful:
        return 0
    trained = doubtful.intersection(further[~is_held_out])
    return len(trained.union(*(doubtful.intersection(scan.draws) for scan in scans)))
