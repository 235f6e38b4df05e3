"""Where options apply: the kinds of task that they are for, and the cases in which they would do nothing."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

Selected = Any
"""A `runs.selection.Selection`, which this layer cannot import: a task, its samples and the method that asks them."""


class Tasks(NamedTuple):
    description: str
    """As in "--stride is for ..."."""
    include: Callable[[Selected], Any]


GENERATING = Tasks("tasks that generate", lambda one: one.method == "generate")
RANKED = Tasks("tasks whose answers are a closed set (choices, or yes and no)", lambda one: one.method == "rank")
RETRIEVED = Tasks("tasks of pictures with their captions", lambda one: one.method == "retrieve")
DOCUMENTS = Tasks("perplexity tasks", lambda one: one.method in ("perplexity", "text_loss"))
CHAT = Tasks("tasks that can take a chat template", lambda one: one.task.use_chat)
CHAT_REPLIES = Tasks("tasks that generate", lambda one: one.method == "generate" and one.task.use_chat)
WITH_EXAMPLES = Tasks("tasks that have examples to draw", lambda one: one.task.shots)
CONTROLLED = Tasks(
    # A document has nothing to take away, and retrieval shows every caption the wrong pictures already.
    "tasks other than perplexity and --method retrieve",
    lambda one: not DOCUMENTS.include(one) and not RETRIEVED.include(one),
)
WITH_PICTURES = Tasks(
    "tasks with pictures", lambda one: CONTROLLED.include(one) and any(sample.pictures for sample in one.samples)
)
WITH_REFERENCES = Tasks("tasks with a reference answer", lambda one: not one.task.judged and not one.task.program)
BUILT_IN = Tasks("the built-in tasks", lambda one: one.task.draw)
JUDGED = Tasks("judged tasks, such as your own files with --metric judge", lambda one: one.task.judged)
USER_FILES = Tasks("your own data files", lambda one: one.task.file)


class Case(Enum):
    """The code that meets one calls `refuse_idle`. A value is what the refusal says after the flag."""

    NO_SAMPLES = "is for sampled replies; add --samples N."
    NO_WORKBOOK = "is for workbooks, and there is none here. Leave it out."
    NO_LORA = "is for a LoRA, and there is none here. Name it with --lora."
    PEFT = "cannot be applied to a PEFT adapter, whose config decides. Leave it out."
    SERVER = "cannot be applied to a server. Set it there."
    LOCAL = "is for a model behind a server, and this one is loaded here. Leave it out."
    TEXT_ONLY = "is for pictures, and this is a text-only model. Name a VLM's checkpoint, or leave it out."
    TRANSFORMERS = "is for MiniMind's own formats, and this model has a config. Leave it out."
    CONFIG_JSON = "needs --model-class FILE.py:CLASS, as this model has a config.json."
    NO_ENCODER_PATH = "cannot be passed to this model's class, which takes no path. Leave it out."
    LIVE = "cannot be applied to a live transformers model, which is used as it is. Leave it out."
    NANOVLM = "cannot be applied to a nanoVLM checkpoint, which holds all of its weights and settings. Leave it out."
