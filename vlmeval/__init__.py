"""Evaluate small language and vision-language models. The public API is `__all__`; docs/python.md describes it."""

from typing import TYPE_CHECKING, Any

from vlmeval.errors import VlmevalError
from vlmeval.records import Picture, Response, Sample
from vlmeval.scoring.metrics import Metric, Score, Scorer
from vlmeval.scoring.registry import scorer
from vlmeval.task import Shots, Source, Suite, Task
from vlmeval.version import __version__

if TYPE_CHECKING:
    from vlmeval.library import compare, evaluate, score
    from vlmeval.results import Comparison, Results

__all__ = [
    "Comparison",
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
    "compare",
    "evaluate",
    "score",
    "scorer",
]


def __getattr__(name: str) -> Any:
    # These bring numpy and scipy, which listing the tasks does not need.
    if name in __all__:
        from vlmeval import library

        return getattr(library, name)
    raise AttributeError(f"module 'vlmeval' has no attribute {name!r}")
