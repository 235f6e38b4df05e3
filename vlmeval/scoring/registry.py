"""The scorers that any task may use, by name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vlmeval.errors import VlmevalError, suggestion
from vlmeval.languages import tr
from vlmeval.scoring import closed, filters, likelihood, losses, open_ended, retrieval, vqa
from vlmeval.scoring.file_metrics import file_metrics
from vlmeval.scoring.metrics import SHARE_RIGHT, Metric, Scorer, named

NAMED = {
    "acc_norm": likelihood.ACC_NORM,
    "acc_per_token": likelihood.ACC_PER_TOKEN,
    "last_word": likelihood.LAST_WORD,
    "text_loss": losses.TEXT_LOSS,
    "preference": losses.PREFERENCE,
    "retrieval": retrieval.RETRIEVAL,
    "choice": closed.choice(),
    "circular": closed.CIRCULAR,
    "one_of": closed.ONE_OF,
    "several": closed.SEVERAL,
    "verbatim": open_ended.VERBATIM,
    "short_answer": open_ended.by_rule("accuracy", vqa.careful, SHARE_RIGHT).in_one_language(),
    "vqa_accuracy_evalai": vqa.VQA_ACCURACY_EVALAI,
    **{name: metric.scorer for name, metric in file_metrics().items()},
}
EXACT = "exact_match"
"""Opens the names of lm-eval's metrics too. A model that answers in sentences fails these, whatever it knows."""
_LABELS = "labels"
_WITH_READER = {"yes_no": closed.yes_no, "choice": closed.choice}


def among_labels(name: str, labels: int) -> Scorer:
    """A scorer of replies, with the chance level of guessing one of so many labels."""
    with_chance = tuple(replace(metric, chance=lambda _: 1 / labels) for metric in NAMED[name].metrics)
    return named(replace(NAMED[name], metrics=with_chance), _LABELS, {"name": name, "labels": labels})


def scorer(name: str, read: closed.Reader | None = None) -> Scorer:
    """One of our scorers. `yes_no` and `choice` take another way to `read` a reply, such as a published rule."""
    if name not in NAMED:
        raise VlmevalError(
            "There is no scorer {name!r}.{hint} There are: {named}.",
            name=name,
            hint=suggestion(name, NAMED),
            named=", ".join(sorted(NAMED)),
        )
    if read is None:
        return named(NAMED[name], name)
    if name not in _WITH_READER:
        raise VlmevalError(
            "Only {with_reader} take a reader; {name} does not.", with_reader=tr(" and ").join(_WITH_READER), name=name
        )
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


def _namesake(metric: Metric) -> Metric:
    """Our metric of the same name, if there is one. It supplies what a pack or lm-eval's YAML leaves unsaid."""
    # One that reads a column of its own means something of its own by a name such as `recall` or `length`.
    apart = {name for name, known in file_metrics().items() if known.columns}
    usual = (one for name, known in NAMED.items() if name not in apart for one in known.metrics)
    return next((one for one in usual if one.name == metric.name), metric)


def description(metric: Metric) -> str:
    return metric.description or _namesake(metric).description


def has_baseline(metric: Metric) -> bool:
    """Besides the headline."""
    return metric.has_baseline or _namesake(metric).has_baseline or metric.name.startswith(EXACT)


def is_compared(metric: Metric) -> bool:
    """Besides the headline."""
    return metric.compared or _namesake(metric).compared
