"""Score the stored replies to a user's file by another metric, as a run with that `--metric` would have."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from vlmeval.data.own import labels
from vlmeval.data.own.answers import WHOLE_TEXTS, listed_in
from vlmeval.records import Sample
from vlmeval.runs.planning import data_hash
from vlmeval.scoring.metrics import Scorer
from vlmeval.scoring.named import DEFAULT
from vlmeval.store.format import TaskHeader

METRICS = ("match", "exact_match", "contains", "vqa_accuracy", "anls", "relaxed_accuracy", "cer", "yes_no", "caption")
"""Those that need only a reply and its references. The others take columns that a run does not store."""


def metric_of(header: TaskHeader) -> str:
    """The `--metric` that a file's task is scored by."""
    return header.rescored_by or _as_run(header)


def _as_run(header: TaskHeader) -> str:
    name = str(header.scorer_options.get("name") or header.scorer)  # The scorer of labels wraps another.
    return "exact_match" if name == DEFAULT else name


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
    if original in WHOLE_TEXTS and metric not in WHOLE_TEXTS:
        references = [reference for sample in samples for reference in sample.references]
        if any(len(listed_in(reference)) > 1 for reference in references):
            return f"Under {original} its answers were read whole, and some may be lists."
    return ""


def rescored(header: TaskHeader, samples: Sequence[Sample], metric: str) -> tuple[TaskHeader, list[Sample], Scorer]:
    if metric == "yes_no":
        changed = [labels.as_yes_no(sample) for sample in samples]
    else:
        changed = [replace(sample, choices=(), gold=None) for sample in samples]
    signature = msgspec.structs.replace(header.protocol, data=data_hash(changed))
    header = msgspec.structs.replace(header, protocol=signature, rescored_by=metric)
    return header, changed, labels.scorer_for(metric, changed)
