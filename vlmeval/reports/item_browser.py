"""The items of a run or a comparison, as the pages' browser (`templates/browser.js`) takes them."""

import base64
import functools
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vlmeval.controls import CONTROLS
from vlmeval.languages import LANGUAGES, current, speaking, tr
from vlmeval.languages.names import axis_name, category_name
from vlmeval.records import Response, dumps
from vlmeval.reports.formatting import object_name, without_folders
from vlmeval.scoring.likelihood import probabilities
from vlmeval.store.folder import RunFolder
from vlmeval.store.outputs import ChangedItem, ComparedPair, ComparedTask
from vlmeval.store.results import SampleLine, TaskResult

MAX_ITEMS = 20_000  # For each list. The folder's files have them all.
_EXTREMES = 1000  # How many of those are kept for the highest values, and again for the lowest.
_LONGEST = 4000  # Characters of one text.

Item = dict[str, Any]

WORDS = (
    *("Items", "Task", "Category", "Result", "Search", "All", "Question, reply, category or id", "Show more"),
    *("Save as CSV", "{count} of {total} items", "Reply", "Read as", "Not read", "Reference", "Review", "Error"),
    *("Before", "After", "(empty)", "cut off", "The item's picture", "This page does not hold this item's picture."),
    *("right", "wrong", "partly right", "unparsed", "error", "scored", "fixed", "broken"),
    *("labelled", "declared", "opening", "concluded", "approved", "restated", "counted", "stated", "mentioned"),
    *("empty", "a loop", "several answers", "only a denial", "unsure", "another language", "a caption", "no answer"),
    *("In the picture", "made up", "Picture taken instead", "Caption taken instead"),
    *("rose", "fell", "Order", "As listed", "Highest {metric} first", "Lowest {metric} first", "{count} tokens"),
    *("Largest move first", "Largest rise first", "Largest fall first", "Enlarge", "Close"),
    "Scroll sideways for more →",
)
"""What the script says."""


@dataclass(frozen=True)
class ItemList:
    items: list[Item]
    metric: str = ""
    """What the items' `value` is of. In a comparison, that is the difference of their `values`."""
    percent: bool = False
    note: dict[str, str] | None = None
    """What the list leaves out, in each language."""
    names: dict[str, dict[str, str]] | None = None
    """For each of the items' `categories`, how it is shown in each language."""


def words() -> dict[str, str]:
    labels = [control.label for control in CONTROLS.values()]
    return {word: tr(word) for word in (*WORDS, *labels)}


def as_script(value: Any) -> str:
    """JSON with no "<" in it, so that nothing in the data can close its script element."""
    return dumps(value).replace("<", "\\u003c")


def data(lists: Mapping[str, ItemList], folders: Iterable[RunFolder]) -> str:
    """With each picture from whichever folder has it."""
    items = (item for one in lists.values() for item in one.items)
    digests = dict.fromkeys(digest for item in items for digest in item.get("pictures", ()))
    pictures = {}
    for folder in folders:
        for digest in digests:
            if digest not in pictures and folder.picture_path(digest).is_file():
                pictures[digest] = data_url(folder.picture_path(digest).read_bytes())
    return as_script({"tasks": [(name, vars(one)) for name, one in lists.items()], "pictures": pictures})


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def of_task(task: TaskResult, read_lines: Callable[[], Iterator[SampleLine]]) -> ItemList:
    """Of too many, the first, and the highest and lowest, so that sorting finds the true extremes."""
    if task.n > MAX_ITEMS:
        valued = [(line.value, at) for at, line in enumerate(read_lines()) if line.value is not None]
        kept = {at for _, at in heapq.nlargest(_EXTREMES, valued) + heapq.nsmallest(_EXTREMES, valued)}
        others = (at for at in range(task.n) if at not in kept)
        kept.update(list(itertools.islice(others, MAX_ITEMS - len(kept))))
        lines = [line for at, line in enumerate(itertools.islice(read_lines(), max(kept) + 1)) if at in kept]
    else:
        lines = list(read_lines())
    metric = next((line.metric for line in lines if line.metric), "")

    def note() -> str:
        if not metric:
            return tr("This page holds its first {count:,} items. The samples folder has them all.", count=MAX_ITEMS)
        return tr(
            "This page holds {count:,} of {total:,} items: the first, and the {extremes:,} highest and lowest by "
            "{metric}. The samples folder has them all.",
            count=MAX_ITEMS,
            total=task.n,
            extremes=_EXTREMES,
            metric=metric,
        )

    percent = metric in task.metrics and task.metrics[metric].percent
    left_out = _in_each_language(note) if task.n > MAX_ITEMS else None
    return ItemList(list(map(of_line, lines)), metric, percent, left_out, _names(lines, task.file))


def of_pair(task: ComparedTask, pair: ComparedPair) -> ItemList:
    """The largest moves come first. An item that also flipped is listed once, as a flip."""
    moves = pair.moves
    moved = moves.items if moves else []
    changed = {item.id: item for item in [*moved, *pair.flips[:MAX_ITEMS]]}

    def note() -> str:
        sentences = []
        if moves and len(moved) < moves.rose + moves.fell:
            facts = {"count": len(moved), "total": moves.rose + moves.fell}
            sentences.append(
                tr("Of {total:,} items that moved, this page holds the {count} that rose or fell most.", **facts)
            )
        if len(pair.flips) > MAX_ITEMS:
            sentences.append(
                tr("This page holds the first {count:,} that flipped, and comparison.json all.", count=MAX_ITEMS)
            )
        return tr(" ").join(sentences)

    items = list(map(_of_changed, changed.values()))
    return ItemList(
        items,
        moves.metric if moves else "",
        bool(moves and moves.percent),
        _in_each_language(note),
        _names(changed.values(), task.file),
    )


def _of_changed(changed: ChangedItem) -> Item:
    item: Item = {
        "id": changed.id,
        "verdict": changed.change,
        "question": _shortened(changed.question),
        "references": list(map(_shortened, changed.references)),
        "categories": _categories(changed.categories),
        "pictures": changed.pictures,
    }
    if changed.before or changed.after:
        item |= {"before": _shortened(changed.before), "after": _shortened(changed.after)}
    if changed.values:
        item |= {"values": changed.values, "value": changed.values[1] - changed.values[0]}
    return item


def of_line(line: SampleLine) -> Item:
    controls = []
    for name, outcome in line.controls.items():
        controls.append([CONTROLS[name].label, _shortened(outcome.response or outcome.answer)])
    read_differs = line.answer and line.answer.strip() != Response(text=line.response or "").reply.strip()
    item = {
        "id": line.id,
        "verdict": _verdict(line),
        "value": line.value,
        "tokens": line.scores.get("tokens") or None,
        "question": _shortened(line.question or line.prompt),
        "reply": None if line.response is None else _shortened(line.response),
        "marked": _marked(line),
        "made_up": bool(line.made_up) or None,
        "read": line.answer if read_differs else None,
        "step": line.step or None,
        "unread": line.unread or None,
        "references": [_shortened(text) for text in dict.fromkeys(line.references)],
        "present": _in_each_language(lambda: _objects(line.present)) if line.present else None,
        "choices": _choices(line),
        "categories": _categories(line.categories),
        "controls": controls or None,
        "pictures": line.pictures or None,
        "picture_taken": line.picture_taken or None,
        "caption_taken": _shortened(line.caption_taken) or None,
        "gold": line.gold,
        "error": without_folders(line.error) or None,
        "cut_off": line.cut_off or None,
        "review": line.review or None,
    }
    return {key: value for key, value in item.items() if value is not None}


def _marked(line: SampleLine) -> list[str] | None:
    """The reply in pieces, of which every second is marked: what it made up, or else the span that was read.

    It is cut here, as JavaScript counts characters in another way.
    """
    reply = line.response or ""
    spans = [one.span for one in line.made_up]
    if not spans and line.span and reply and reply[slice(*line.span)] != reply.strip():
        spans = [line.span]
    if not spans:
        return None
    cuts = [0, *itertools.chain.from_iterable(spans), len(reply)]
    return [_shortened(reply[start:end]) for start, end in itertools.pairwise(cuts)]


def _in_each_language(say: Callable[[], str]) -> dict[str, str]:
    said = {}
    for language in LANGUAGES:
        with speaking(language):
            said[language] = say()
    return said


def _objects(names: Sequence[str]) -> str:
    return " · ".join(object_name(name, current()) for name in names)


def _verdict(line: SampleLine) -> str:
    if line.status != "ok":
        return line.status
    if line.mark is None:
        return "scored"
    if line.mark >= 1:
        return "right"
    return "wrong" if line.mark <= 0 else "partly right"


def _choices(line: SampleLine) -> list[tuple[str, float]] | None:
    """Each ranked choice with its probability."""
    if not line.loglikelihoods or len(line.loglikelihoods) < 2:
        return None
    shares = [round(share, 4) for share in probabilities(line.loglikelihoods)]
    return list(zip(line.choices, shares, strict=True))


def _categories(categories: Mapping[str, Any]) -> list[str]:
    return [f"{axis}: {name}" for axis, name in _by_axis(categories)]


def _by_axis(categories: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for axis, names in categories.items():
        yield from ((axis, name) for name in ([names] if isinstance(names, str) else names))


def _names(items: Iterable[SampleLine | ChangedItem], file: str) -> dict[str, dict[str, str]]:
    def shown(axis: str, name: str) -> str:
        return tr("{name}: {text}", name=axis_name(axis, file), text=category_name(name, file))

    found = dict.fromkeys(pair for item in items for pair in _by_axis(item.categories))
    return {f"{axis}: {name}": _in_each_language(functools.partial(shown, axis, name)) for axis, name in found}


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} … (+{len(text) - _LONGEST:,})"
