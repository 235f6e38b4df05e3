"""Score the stored replies to a user's file by another metric, as a run with that `--metric` would have."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from vlmeval.data.tables import JSON_SUFFIXES
from vlmeval.data.user_files import labels
from vlmeval.data.user_files.answers import WHOLE_TEXTS, listed_in
from vlmeval.records import Sample
from vlmeval.runs.planning import data_hash
from vlmeval.scoring.metrics import Scorer
from vlmeval.scoring.registry import DEFAULT
from vlmeval.store.format import TaskHeader

METRICS = ("match", "exact_match", "contains", "vqa_accuracy", "anls", "relaxed_accuracy", "cer", "yes_no", "caption")
"""Those that need only a reply and its references. The others take columns that a run does not store."""


def metric_of(header: TaskHeader) -> str:
    """The `--metric` that a file's task is scored by."""
    return header.rescored_by or _as_run(header)


def _as_run(header: TaskHeader) -> str:
    name = str(header.scorer_options.get("name") or header.scorer)  # The scorer of labels wraps another.
    return "match" if name == DEFAULT else name


def why_not(header: TaskHeader, samples: Sequence[Sample], metric: str) -> str:
    """Why the task cannot be scored by this one of `METRICS`, or an empty string."""
    if not header.from_file:
        return "It is a benchmark with its own scoring rule."
    if not header.protocol.has_replies:
        return "It has no replies."
    original = _as_run(header)
    if original not in METRICS:
        return f"Its answers were read for {original}, and not as plain texts."
    if metric == "yes_no" and not all(map(labels.yes_or_no, samples)):
        return "Its answers are not all yes or no."
    return _list_trouble(header, samples, original, metric)


def _list_trouble(header: TaskHeader, samples: Sequence[Sample], original: str, metric: str) -> str:
    """In a table, `a|b` is two answers to some metrics and one to others. A run keeps only its own reading."""
    if (original in WHOLE_TEXTS) == (metric in WHOLE_TEXTS) or header.summary.endswith((*JSON_SUFFIXES, ".parquet")):
        return ""
    answers = [sample.references if metric in WHOLE_TEXTS else listed_in(sample.references[0]) for sample in samples]
    if any(len(listed) > 1 for listed in answers):
        return f"Some of its answers may be lists, which {original} and {metric} read in different ways."
    return ""


def rescored(header: TaskHeader, samples: Sequence[Sample], metric: str) -> tuple[TaskHeader, list[Sample], Scorer]:
    if metric == "yes_no":
        changed = [labels.as_yes_no(sample) for sample in samples]
    else:
        changed = [replace(sample, choices=(), gold=None) for sample in samples]
    signature = msgspec.structs.replace(header.protocol, data=data_hash(changed))
    header = msgspec.structs.replace(header, protocol=signature, rescored_by=metric)
    return header, changed, labels.scorer_for(metric, changed)
