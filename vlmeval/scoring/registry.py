"""The scorers that any task may use, by name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vlmeval.errors import VlmevalError, suggestion
from vlmeval.scoring import (
    captions,
    closed,
    filters,
    judging,
    likelihood,
    losses,
    matching,
    open_ended,
    questions,
    replies,
    structured,
    vqa,
)
from vlmeval.scoring.metrics import Scorer, named
from vlmeval.scoring.open_ended import Rule, by_rule


def _beside_official(metric: str, careful: Rule, official: Rule) -> Scorer:
    return by_rule(metric, careful).with_official(by_rule(metric, official, published=True))


DEFAULT = "exact_match_and_match"
"""For a user's file of open answers, where no metric is asked for. Run folders store this name."""
_VQA = by_rule("vqa_accuracy", vqa.careful).in_one_language()
NAMED = {
    "acc": likelihood.ACC,
    "acc_norm": likelihood.ACC_NORM,
    "acc_per_token": likelihood.ACC_PER_TOKEN,
    "last_word": likelihood.LAST_WORD,
    "perplexity": likelihood.PERPLEXITY,
    "loss": losses.LOSS,
    "text_loss": losses.TEXT_LOSS,
    losses.LABEL_LOSS_NAME: losses.LABEL_LOSS,
    "preference": losses.PREFERENCE,
    "yes_no": closed.yes_no(),
    "choice": closed.choice(),
    "circular": closed.CIRCULAR,
    "one_of": closed.ONE_OF,
    "several": closed.SEVERAL,
    "exact_match": questions.EXACT_MATCH,
    DEFAULT: questions.MATCH_AND_EXACT,
    "contains": open_ended.CONTAINS,
    "verbatim": open_ended.VERBATIM,
    "match": matching.MATCH,
    "keywords": open_ended.KEYWORDS,
    "all_keywords": open_ended.ALL_KEYWORDS,
    "json": structured.JSON,
    "json_valid": structured.JSON_VALID,
    "tool_calls": structured.TOOL_CALLS,
    "none": replies.NO_SCORE,
    "cer": open_ended.TRANSCRIPTION,
    "caption": captions.CAPTION,
    "judge": judging.GRADE,
    "anls": _beside_official("anls", open_ended.anls, open_ended.official_anls),
    "relaxed_accuracy": _beside_official(
        "relaxed_accuracy", open_ended.relaxed_accuracy, open_ended.official_relaxed_accuracy
    ),
    "vqa_accuracy": _VQA.with_official(by_rule("vqa_accuracy", vqa.official, published=True)),
    "short_answer": by_rule("accuracy", vqa.careful).in_one_language(),
    "vqa_accuracy_evalai": _VQA.with_official(by_rule("vqa_accuracy", vqa.official_evalai, published=True)),
}
_LABELS = "labels"
_WITH_READER = {"yes_no": closed.yes_no, "choice": closed.choice}


def among_labels(name: str, labels: int) -> Scorer:
    """A scorer of replies, with the chance level of guessing one of so many labels."""
    with_chance = tuple(replace(metric, chance=lambda _: 1 / labels) for metric in NAMED[name].metrics)
    return named(replace(NAMED[name], metrics=with_chance), _LABELS, {"name": name, "labels": labels})


def scorer(name: str, read: closed.Reader | None = None) -> Scorer:
    """One of our scorers. `yes_no` and `choice` take another way to `read` a reply, such as a published rule."""
    if name not in NAMED:
        raise VlmevalError(f"There is no scorer {name!r}.{suggestion(name, NAMED)} There are: {', '.join(NAMED)}.")
    if read is None:
        return named(NAMED[name], name)
    if name not in _WITH_READER:
        raise VlmevalError(f"Only {' and '.join(_WITH_READER)} take a reader; {name} does not.")
    return _WITH_READER[name](read)


def stored_scorer(name: str, options: Mapping[str, Any]) -> Scorer | None:
    """The scorer that a run folder names, made again from its options."""
    if name == filters.MATCH:
        return filters.exact_match(options["pipelines"], options["matching"])
    if name == filters.UNWEIGHTED:
        inner = stored_scorer(options["name"], options["options"])
        return inner and filters.unweighted(inner)
    if name == _LABELS:
        return among_labels(options["name"], options["labels"])
    return NAMED.get(name)
