"""The metrics of users' files. To add one, put a module here that has a list `METRICS`, as cer.py does."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from vlmeval.errors import VlmevalError, suggestion
from vlmeval.records import Sample
from vlmeval.scoring.metrics import Scorer

LONG_REPLY = 256  # Tokens.
DESCRIBE = ("Please illustrate the image through your words.", "请描述这张图中的主要物体和场景。")
"""The two prompts of MiniMind-V's own script, since that model follows few others."""
DESCRIPTION_TOKENS = 512
"""MiniMind-V writes 150 to 300 characters, and a small vocabulary takes more than a token for some."""
DEFAULT = "exact_match_and_match"
"""For open answers, where no metric is asked for."""


@dataclass(frozen=True)
class FileMetric:
    name: str
    """For `--metric` and `vlmeval.scorer`. Run folders store it."""
    scorer: Scorer
    _: KW_ONLY
    method: Literal["generate", "rank", "loss", "perplexity"] = "generate"
    answers: Literal["short", "yes_no", "prose", "keywords", "all_keywords", "json", "tool_calls", "none"] = "short"
    """How a row's references are read. In a table, `a|b` is two short answers, but one piece of prose."""
    needs_answers: bool = True
    without_answers: str = ""
    """The metric that stands in where a file has no answers."""
    columns: tuple[str, ...] = ()
    """The names that a column of its own may have. The first is its role for `--column`, and the key under which
    `Sample.extra` lists a cell's texts. A file needs that column or answers, and may have both."""
    prompts: tuple[str, str] | None = None
    """What is asked where a file has no questions, in English and in Chinese."""
    reply_tokens: int | Callable[[int], int] | None = None
    """The limit on a reply, or a function of the longest answer's characters. By default the answers suggest it."""
    judged: bool = False
    has_labels: bool = False
    """Where the answers are a few labels that recur, it has a chance level, and `--method rank` may rank them."""
    needs_rivals: bool = False
    """Its scorer reads the file's other labels, in `extra["rivals"]`."""
    fit: Callable[[Sequence[Sample], Scorer], Scorer] | None = None
    """Adapts the scorer to a file's items."""
    offered: bool = True
    """False for one that only a file's contents choose."""

    @property
    def role(self) -> str:
        return self.columns[0] if self.columns else ""

    @property
    def describes(self) -> bool:
        """It scores a description of a picture, so the rows of one picture are one item."""
        return self.prompts == DESCRIBE

    @property
    def takes_stored_replies(self) -> bool:
        """It needs only a reply and plain references, which any run of a file stores."""
        is_plain = self.answers in ("short", "yes_no", "prose") and not self.columns
        return self.method == "generate" and is_plain and not self.judged


@functools.cache
def file_metrics() -> dict[str, FileMetric]:
    """Every command imports these modules, so they import numpy and the like only within functions."""
    modules = (importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    return {metric.name: metric for module in modules for metric in module.METRICS}


def metric_names() -> list[str]:
    """What `--metric` takes."""
    return sorted(name for name, metric in file_metrics().items() if metric.offered)


def asked_metric(name: str | None) -> FileMetric | None:
    """`name` is `--metric`."""
    if name is None:
        return None
    if name not in (names := metric_names()):
        raise VlmevalError(
            "There is no metric {name}.{hint} There are: {names}.",
            name=name,
            hint=suggestion(name, names),
            names=", ".join(names),
        )
    return file_metrics()[name]


def asked_method(name: str | None) -> str | None:
    metric = asked_metric(name)
    return metric.method if metric else None
