"""Score the stored replies to a user's file: by its own metric, or as a run with another `--metric` would have."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from vlmeval import notices
from vlmeval.data.tables import JSON_SUFFIXES
from vlmeval.data.user_files import labels
from vlmeval.data.user_files.answers import listed_in
from vlmeval.notices import Notice
from vlmeval.records import Sample
from vlmeval.runs.planning import data_hash
from vlmeval.scoring.file_metrics import DEFAULT, file_metrics, metric_names
from vlmeval.scoring.likelihood import sharing_ties
from vlmeval.scoring.matching import with_rivals
from vlmeval.scoring.metrics import Scorer
from vlmeval.store.format import TaskHeader

METRICS = [name for name in metric_names() if file_metrics()[name].takes_stored_replies]


def metric_of(header: TaskHeader) -> str:
    """The `--metric` that a file's task is scored by."""
    return header.rescored_by or _as_run(header)


def _as_run(header: TaskHeader) -> str:
    name = str(header.scorer_options.get("name") or header.scorer)  # The scorer of labels wraps another.
    return "match" if name == DEFAULT else name


def why_not(header: TaskHeader, samples: Sequence[Sample], metric: str) -> str | Notice:
    """Why the task cannot be scored by this one of `METRICS`, or an empty string."""
    if not header.file:
        return "It is a benchmark with its own scoring rule."
    if not header.protocol.has_replies:
        return "It has no replies."
    original = _as_run(header)
    if original not in METRICS:
        return notices.READ_FOR_METRIC(original=original)
    if file_metrics()[metric].answers == "yes_no" and not all(map(labels.yes_or_no, samples)):
        return "Its answers are not all yes or no."
    return _list_trouble(header, samples, original, metric)


def _list_trouble(header: TaskHeader, samples: Sequence[Sample], original: str, metric: str) -> str | Notice:
    """In a table, `a|b` is two answers to some metrics and one to others. A run keeps only what its own metric read."""
    was_prose, is_prose = (file_metrics()[name].answers == "prose" for name in (original, metric))
    if was_prose == is_prose or header.file.endswith((*JSON_SUFFIXES, ".parquet")):
        return ""
    answers = [sample.references if is_prose else listed_in(sample.references[0]) for sample in samples]
    if any(len(listed) > 1 for listed in answers):
        return notices.MAY_BE_LISTS(original=original, metric=metric)
    return ""


def rescored(header: TaskHeader, samples: Sequence[Sample], name: str) -> tuple[TaskHeader, list[Sample], Scorer]:
    metric = file_metrics()[name]
    if metric.answers == "yes_no":
        changed = [labels.as_yes_no(sample) for sample in samples]
    else:
        changed = [replace(sample, choices=(), gold=None) for sample in samples]
    signature = msgspec.structs.replace(header.protocol, data=data_hash(changed))
    header = msgspec.structs.replace(header, protocol=signature, rescored_by=name)
    return header, changed, labels.scorer_for(metric, changed)


def fitted_to_file(header: TaskHeader, samples: list[Sample], scorer: Scorer) -> tuple[list[Sample], Scorer]:
    """What a file's scoring takes from its items together, and a run therefore does not store."""
    metric = file_metrics().get(metric_of(header))
    if metric and metric.needs_rivals:
        samples = with_rivals(samples, header.label_sets)
    if metric and metric.fit:
        scorer = metric.fit(samples, scorer)
    return samples, sharing_ties(scorer)
