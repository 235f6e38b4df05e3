"""Where in a user's file something is."""

from pathlib import Path

from vlmeval.languages import tr


class Place(str):
    """As in `q.csv, line 3`. Formatted into a message, it is in the reader's language.

    Its own text is always English, since it names a row's pictures, and an unreadable one is hashed by its name.
    """

    __slots__ = ("_at", "_file", "_wording")
    _wording: str
    _file: str | Path
    _at: int | str

    def __new__(cls, wording: str, file: str | Path, at: int | str) -> "Place":
        """`file` may be a place too, such as a workbook's sheet."""
        place = super().__new__(cls, wording.format(file=str(file), at=at))
        place._wording, place._file, place._at = wording, file, at
        return place

    def __getnewargs__(self) -> tuple[str, str | Path, int | str]:  # type: ignore[override]
        return self._wording, self._file, self._at

    def __format__(self, spec: str) -> str:
        return format(tr(self._wording, file=self._file, at=self._at), spec)


def at_line(file: str | Path, number: int) -> Place:
    return Place("{file}, line {at}", file, number)


def at_row(file: str | Path, number: int) -> Place:
    return Place("{file}, row {at}", file, number)


def at_item(file: str | Path, number: int) -> Place:
    return Place("{file}, item {at}", file, number)


def at_sheet(file: str, name: str) -> Place:
    return Place("{file}, sheet {at}", file, name)


def fault_at(place: str, fault: object) -> str:
    """A sentence, from a clause such as a `CellError`'s."""
    return tr("{place}: {fault}.", place=place, fault=fault)
