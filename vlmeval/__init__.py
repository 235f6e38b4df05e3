"""Evaluate small language and vision-language models. The public API is `__all__`; docs/python.md describes it."""

from typing import TYPE_CHECKING, Any

from vlmeval.errors import VlmevalError
from vlmeval.records import Picture, Response, Sample
from vlmeval.scoring.metrics import Metric, Score, Scorer
from vlmeval.scoring.registry import scorer
from vlmeval.task import Shots, Source, Suite, Task
from vlmeval.version import __version__

if TYPE_CHECKING:
    from vlmeval.api import evaluate
    from vlmeval.results import Results

__all__ = [
    "Metric",
    "Picture",
    "Response",
    "Results",
    "Sample",
    "Score",
    "Scorer",
    "Shots",
    "Source",
    "Suite",
    "Task",
    "VlmevalError",
    "__version__",
    "evaluate",
    "scorer",
]


def __getattr__(name: str) -> Any:
    # These bring numpy and scipy, which listing the tasks does not need.
    if name in ("evaluate", "Results"):
        from vlmeval import api

        return getattr(api, name)
    raise AttributeError(f"module 'vlmeval' has no attribute {name!r}")
