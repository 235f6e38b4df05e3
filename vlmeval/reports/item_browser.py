"""The items of a run or a comparison, as the pages' browser (`templates/browser.js`) takes them."""

import base64
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from vlmeval.controls import CONTROLS
from vlmeval.languages import LANGUAGES, tr
from vlmeval.records import Response, dumps
from vlmeval.reports.formatting import object_name, without_folders
from vlmeval.scoring.likelihood import probabilities
from vlmeval.store.folder import RunFolder
from vlmeval.store.outputs import Flip
from vlmeval.store.results import SampleLine

MAX_ITEMS = 20_000  # For each list. The folder's files have them all.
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
    "Scroll sideways for more →",
)
"""What the script says."""


def words() -> dict[str, str]:
    labels = [control.label for control in CONTROLS.values()]
    return {word: tr(word) for word in (*WORDS, *labels)}


def as_script(value: Any) -> str:
    """JSON with no "<" in it, so that nothing in the data can close its script element."""
    return dumps(value).replace("<", "\\u003c")


def data(lists: Mapping[str, Sequence[Item]], folders: Iterable[RunFolder]) -> str:
    """With each picture from whichever folder has it."""
    digests = dict.fromkeys(digest for items in lists.values() for item in items for digest in item.get("pictures", ()))
    pictures = {}
    for folder in folders:
        for digest in digests:
            if digest not in pictures and folder.picture_path(digest).is_file():
                pictures[digest] = data_url(folder.picture_path(digest).read_bytes())
    return as_script({"tasks": list(lists.items()), "pictures": pictures})


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def of_flip(flip: Flip) -> Item:
    return {
        "id": flip.id,
        "verdict": flip.change,
        "question": _shortened(flip.question),
        "before": _shortened(flip.before),
        "after": _shortened(flip.after),
        "references": list(map(_shortened, flip.references)),
        "categories": _categories(flip.categories),
        "pictures": flip.pictures,
    }


def of_line(line: SampleLine) -> Item:
    controls = []
    for name, outcome in line.controls.items():
        controls.append([CONTROLS[name].label, _shortened(outcome.response or outcome.answer)])
    read_differs = line.answer and line.answer.strip() != Response(text=line.response or "").reply.strip()
    item = {
        "id": line.id,
        "verdict": _verdict(line),
        "score": _score(line),
        "question": _shortened(line.question or line.prompt),
        "reply": None if line.response is None else _shortened(line.response),
        "marked": _marked(line),
        "made_up": bool(line.made_up) or None,
        "read": line.answer if read_differs else None,
        "step": line.step or None,
        "unread": line.unread or None,
        "references": [_shortened(text) for text in dict.fromkeys(line.references)],
        "present": _in_each_language(line.present),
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


def _in_each_language(objects: Sequence[str]) -> dict[str, str] | None:
    if not objects:
        return None
    return {language: " · ".join(object_name(name, language) for name in objects) for language in LANGUAGES}


def _verdict(line: SampleLine) -> str:
    if line.status != "ok":
        return line.status
    if line.mark is None:
        return "scored"
    if line.mark >= 1:
        return "right"
    return "wrong" if line.mark <= 0 else "partly right"


def _score(line: SampleLine) -> str:
    if line.mark is not None and 0 < line.mark < 1:
        return f"{line.mark:.2f}"
    if "right_tokens" in line.scores and (tokens := line.scores["tokens"]):
        return f"loss {-(line.scores['loglikelihood'] or 0) / tokens:.3g}, {tokens:,.0f} tokens"
    shown = {name: line.scores.get(name) for name in ("net_recall", "grade", "loglikelihood", "rouge_l")}
    return ", ".join(f"{name} {count:.3g}" for name, count in shown.items() if count is not None)


def _choices(line: SampleLine) -> list[tuple[str, float]] | None:
    """Each ranked choice with its probability."""
    if not line.loglikelihoods or len(line.loglikelihoods) < 2:
        return None
    shares = [round(share, 4) for share in probabilities(line.loglikelihoods)]
    return list(zip(line.choices, shares, strict=True))


def _categories(categories: Mapping[str, Any]) -> list[str]:
    labels = []
    for axis, names in categories.items():
        labels += [f"{axis}: {name}" for name in ([names] if isinstance(names, str) else names)]
    return labels


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} … (+{len(text) - _LONGEST:,})"
