"""How a benchmark is described: where its rows are, how they become samples, and how replies are scored."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from vlmeval.notices import Notice
from vlmeval.records import Sample
from vlmeval.scoring.metrics import Scorer


@dataclass(frozen=True)
class Source:
    """One split of a hub data set. A task receives it as a list of rows, each a dict."""

    repo: str
    config: str = "default"
    split: str = "test"
    columns: tuple[str, ...] = ()
    """The columns that the task reads. A copy that lacks one is refused."""
    pictures: tuple[str, ...] = ()
    """The image columns. Their cells arrive as `Picture` or None."""
    alternative: "Source | None" = None
    """The same rows under another name, which a data root or a mirror may hold instead."""
    file: str = ""
    """The same rows in the publisher's own layout, such as `test/anatomy.csv`."""
    archive: str = ""
    """A zip in the repo that holds `file`, for a data set that `datasets` cannot load."""
    links: str = ""
    """The column of addresses, where `file` only names its pictures. A copy keeps them in `images/`."""
    url: str = ""
    """Where `file` is published, for data that is not on the hub."""


@dataclass(frozen=True)
class Shots:
    """Where worked examples come from. The draws are lm-eval's, but no item is its own example."""

    sources: tuple[Source, ...]
    draw: Literal["first", "random", "first-spare", "random-spare"] = "random"
    """A `-spare` draw takes one more than it needs, and drops the item itself if it was drawn."""
    default: int = 0
    delimiter: str = "\n\n"
    samples: Callable[..., Iterable[Sample]] | None = None
    """Makes the examples from their rows, if that differs from how the task makes its items."""


@dataclass(frozen=True)
class Task:
    name: str
    summary: str
    sources: tuple[Source, ...]
    samples: Callable[..., Iterable[Sample]]
    """Called with the rows of each source, in order."""
    scorer: Scorer
    method: Literal["generate", "rank", "perplexity", "loss", "text_loss", "preference", "retrieve"] = "generate"
    """The last four are set by vlmeval: for users' training files, and by `--method retrieve`."""
    size: int | None = None
    """How many items the whole benchmark has. A run on fewer is marked partial."""
    version: int = 1
    """Raise it when a change makes old scores incomparable."""
    max_new_tokens: int = 32
    stops: tuple[str, ...] = ()
    temperature: float = 0.0
    """Above 0 the task samples, each item with its own seed."""
    window: int | None = None
    """The perplexity window in tokens; by default the model's context."""
    shots: Shots | None = None
    use_chat: bool = True
    """False if the task never takes a chat template."""
    delimiter: str = " "
    """Stands between a prompt and its answer when there is no chat template."""
    as_reply: bool = False
    """Rank choices as a reply would spell them: after the template's lead, in either case."""
    subtask_axis: str = ""
    """The axis whose categories are lm-eval's subtasks. `--limit` and examples apply to each of them."""
    subtask_suffix: str = ""
    """The end of its name, where lm-eval puts that after a subtask's too: `exam_cot` then holds `exam_law_cot`."""
    draw: Callable[[int, int], Iterable[Sample]] | None = None
    """Makes fresh items from a count and a seed, for `--fresh`."""
    program: Callable[[Sample, str], str] | None = None
    """Makes a Python program of a reply. It is run in the sandbox, and passes if it reaches its end."""
    judged: bool = False
    """Replies are graded by `--judge`."""
    captions: bool = False
    """An item's references describe its picture, so `--method retrieve` applies."""
    part_of: str = ""
    """The task of which this is one subject. It is left out of the task list."""
    citation: str = ""
    notes: tuple[str | Notice, ...] = ()
    """Shown with the task's warnings."""
    streamed_categories: int = 0
    """For a large benchmark of one source, whose rows each make an item that is in no group: the most categories that
    its first axis can have, or 1 if it has none. Its rows then come in parts, and `--limit` reads only the first."""
    blank: str = ""
    """The mark in a prompt where a choice goes. The choices are then ranked by how likely they make the rest."""
    hide_items: bool = False
    """Its items must not be published, so the HTML pages leave them out."""
    topic: str = ""
    """Its heading in the task list."""
    from_yaml: bool = False
    """Set by vlmeval: it was compiled from lm-eval's YAML."""
    file: str = ""
    """Set by vlmeval: the name of the user's data file that it was compiled from, without its folder."""


@dataclass(frozen=True)
class FileTask(Task):
    """Compiled from a user's data file."""

    path: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    """What each of the file's columns was used as."""
    prompt: str = ""
    """`--prompt`, which its samples hold already."""
    first_rows_only: bool = False
    """The file is large, and was read only as far as `--limit` needs."""
    unfit_metric: str = ""
    """Why `--metric` cannot apply to this file, which then keeps its own."""


@dataclass(frozen=True)
class Suite:
    """A name for several tasks."""

    name: str
    summary: str
    tasks: tuple[str, ...]
    default_for: Literal["", "text", "vision"] = ""
    """It runs when no task is named: on every model, or on those that see pictures."""
