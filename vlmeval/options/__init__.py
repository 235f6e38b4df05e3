"""Every option, as a field of its layer's class. `Settings` joins the classes into the one flat list that users see.

To add one, give it a field here and read that. A field with no `option(...)` is another layer's, which this one reads.
"""

# ruff: noqa: RUF009 (`option` makes a field, as `dataclasses.field` does)

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from vlmeval.errors import refuse_all
from vlmeval.languages import tr
from vlmeval.options import scopes
from vlmeval.options.record import Group, declared_in, json_or_text, option, with_newlines
from vlmeval.options.scopes import Case, Selected
from vlmeval.records import content_hash

SEED = 1234
SAMPLING_TEMPERATURE = 0.8
AUTO = "auto"
"""As a model class: run the one that the clone's trainers construct."""
STOCK = "stock"
"""As a model class: the weights are of the stock architecture, whatever the clone's code says."""

GROUPS = (
    ANY_RUN := Group("Any run", ("run",)),
    ITEMS := Group("Items"),
    ASKING := Group("How items are asked"),
    CONTROLLING := Group("Controls"),
    USER_DATA := Group("Your own data", ("run", "sweep", "score", "contamination", "tasks")),
    LOADING := Group("Loading the model", ("run", "sweep", "smoke", "contamination", "inspect", "speed")),
    SAMPLING := Group("Sampling and judging"),
    CODE := Group("Generated code", ("run", "sweep", "score")),
    SPEED := Group("Speed", ("run", "sweep", "smoke", "judge")),
    SERVER := Group("A model behind a server", ("run", "sweep", "smoke", "judge")),
)

_for_files = partial(option, USER_DATA, for_tasks=scopes.USER_FILES)
_pairs = partial(option, value_name="KEY=VALUE", default={}, parse=json_or_text)
_switch = partial(option, value_name="", default=False)


# The classes read as a table, which the formatter would spread over one line an argument.
# fmt: off
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How a user's data file or YAML becomes a task."""

    metric: str | None = _for_files("NAME", "One of {names}.")
    columns: Mapping[str, str] = _for_files(
        "ROLE=NAME", "Use another column, as in question=review, or none: image=",
        default={}, singular="column", also=("split",))
    categories: tuple[str, ...] = _for_files("NAME", "Also report by this column.", default=(), singular="category")
    prompt: str | None = _for_files(
        "TEXT", "Added after the question, or a template with {question}.", parse=with_newlines)
    objects: str | Path | None = _for_files(
        "FILE|labels|coco", "For --metric chair, what was labelled: your list, the objects that occur, or all 80.",
        path=True)
    sheet: str | None = _for_files("NAME", "The workbook's sheet to read.", idle=(Case.NO_WORKBOOK,))
    gold: str | None = _for_files(
        "KIND", "What an answer to choices is: text, letter, index0 or index1.",
        allowed=("text", "letter", "index0", "index1"))
    limit: int | None = None
    method: str | None = None
    trust_remote_code: bool = False


@dataclass(frozen=True, kw_only=True)
class ItemOptions:
    """Which of a task's items are run, by which method, and with which worked examples."""

    data_root: str | Path | None = option(
        ITEMS, "DIR", "Read data sets from DIR/<owner>/<name>, not from the hub.",
        also=("score", "contamination", "tasks"), parse=Path, path=True)
    limit: int | None = option(
        ITEMS, "N", "Only N items of each task, or of each of its subjects. The run is partial.",
        also=("score", "contamination"), least=1)
    fresh: int | None = option(
        ITEMS, "N", "Draw N new items for each built-in task, from --seed.", least=1, for_tasks=scopes.BUILT_IN)
    seed: int = option(
        ITEMS, "N", f"For examples, samples and fresh items. Default: {SEED}.",
        default=SEED, also=("contamination",), least=0)
    shots: int | None = option(
        ASKING, "N", "Worked examples before each item.", also=("tasks",), least=0, for_tasks=scopes.WITH_EXAMPLES)
    method: str | None = option(
        ASKING, "generate|rank|retrieve", "Read a reply, rank a closed set of answers, or pair captions with pictures.",
        allowed=("generate", "rank", "retrieve"),
        for_tasks={"generate": scopes.GENERATING, "rank": scopes.RANKED, "retrieve": scopes.RETRIEVED})


@dataclass(frozen=True, kw_only=True)
class AskOptions:
    """How an item becomes requests."""

    chat: bool | None = option(
        ASKING, "", "Use the chat template. Default: on, unless it is a base model.", also=("smoke",))
    system: str | None = option(
        ASKING, "TEXT", "A system message, before any that an item has.", parse=with_newlines,
        for_tasks=scopes.CHAT, signed=lambda text, _: content_hash(text, 8) if text else None)
    thinking: bool | None = option(
        ASKING, "", "Let the model think before it replies. Default: off.", for_tasks=scopes.CHAT_REPLIES)
    bos: bool = _switch(
        ASKING, help="Begin plain prompts with the BOS token, as MiniMind's training does.",
        also=("smoke",), idle=(Case.SERVER,),
        signed=lambda _, one: None if scopes.DOCUMENTS.include(one) else True)  # A document always opens with it.
    blind: bool = _switch(
        CONTROLLING, help="Also run with a blank picture, to show what the picture adds.",
        for_tasks=scopes.WITH_PICTURES)
    controls: tuple[str, ...] = option(
        CONTROLLING, "NAME", "Also run with evidence taken away: {names}.", default=(), singular="control")
    max_new_tokens: int | None = option(
        ASKING, "N", "Replace the task's limit on a reply.", also=("smoke",), least=1, for_tasks=scopes.GENERATING)
    window: int | None = option(
        ASKING, "N", "Tokens in a perplexity window. Default: MiniMind's own, or the context.",
        least=1, for_tasks=scopes.DOCUMENTS)
    stride: int | None = option(
        ASKING, "N", "Tokens between perplexity windows. Default: the window.", least=1, for_tasks=scopes.DOCUMENTS)
    samples: int | None = option(
        SAMPLING, "N", "Also sample N replies an item, for pass@k and majority vote.",
        least=1, for_tasks=scopes.GENERATING)
    temperature: float | None = option(
        SAMPLING, "T", f"For --samples. Default: {SAMPLING_TEMPERATURE}.", positive=True, idle=(Case.NO_SAMPLES,))
    seed: int = SEED


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """Which files make up a model, and how it is put in memory."""

    tokenizer: Any = option(
        LOADING, "DIR", "Folder or hub id. Default: found near the model.", path=True, toml="read", idle=(Case.SERVER,))
    """For a live model, it may be the tokenizer or processor itself."""
    vision_encoder: str | Path | None = option(
        LOADING, "DIR", "MiniMind-V's encoder. Default: found near the model.", path=True, toml="read",
        idle=(Case.SERVER, Case.NANOVLM, Case.TRANSFORMERS, Case.TEXT_ONLY, Case.NO_ENCODER_PATH))
    lora: str | Path | None = option(
        LOADING, "PATH", "A MiniMind LoRA file or a PEFT folder to merge.",
        path=True, toml="read", idle=(Case.SERVER, Case.NANOVLM, Case.LIVE))
    lora_scale: float | None = option(
        LOADING, "X", "What your code multiplies a LoRA by, such as alpha / rank.",
        positive=True, toml="read", idle=(Case.SERVER, Case.NANOVLM, Case.LIVE, Case.NO_LORA, Case.PEFT))
    model_class: str | None = option(
        LOADING, "auto|stock|FILE:CLASS", "Run your own model code, or say it is stock.",
        toml="refused", idle=(Case.SERVER,))
    model_config: Mapping[str, Any] = _pairs(
        LOADING, help="Set a value of the model's config.", toml="read", idle=(Case.SERVER, Case.CONFIG_JSON))
    processor: Mapping[str, Any] = _pairs(
        LOADING, help="Set an option of the image processor.",
        idle=(Case.SERVER, Case.NANOVLM, Case.LIVE, Case.TEXT_ONLY))
    assume: Mapping[str, Any] = _pairs(
        LOADING, help="Replace what `inspect` lists as assumed. A server: sees=true.", toml="read")
    """Each loader checks its keys."""
    trust_remote_code: bool = _switch(
        LOADING, help="Run Python that comes with a model or a YAML task.", also=("judge", "tasks"), toml="refused")
    dtype: str | None = option(
        LOADING, "TYPE", "float32, float16 or bfloat16.",
        also=("judge",), allowed=("float32", "float16", "bfloat16"), idle=(Case.SERVER, Case.LIVE))
    device: str | None = option(
        LOADING, "NAME", "cpu, cuda, mps, or split over all GPUs. Default: the best present.",
        also=("judge",), toml="read", idle=(Case.LIVE,))
    max_length: int | None = option(
        LOADING, "N", "Use a shorter context than the model has.", least=2, idle=(Case.SERVER,))


@dataclass(frozen=True, kw_only=True)
class BackendOptions:
    """How requests reach a model."""

    batch_size: int | None = option(SPEED, "N", "The most requests at once. Default: automatic.", least=1, toml="read")
    plain: bool = _switch(SPEED, help="One request at a time, sharing nothing. Slow.", idle=(Case.SERVER,))
    timeout: float = option(SERVER, "SECONDS", "For a whole reply. Default: 120.", default=120.0, positive=True)
    request: Mapping[str, Any] = _pairs(
        SERVER, help="Set a field of each request. KEY= leaves one out, and judge.KEY is for the judge.",
        toml="read", secret=True, idle=(Case.LOCAL,))
    bos: bool = False


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What only the commands and the API read."""

    verifier: str | Path | None = option(
        SAMPLING, "MODEL", "Picks the best of the samples.",
        path=True, for_tasks=scopes.WITH_REFERENCES, idle=(Case.NO_SAMPLES,))
    judge: str | Path | None = option(
        SAMPLING, "MODEL", "Grades open-ended replies.", path=True, for_tasks=scopes.JUDGED)
    run_code: bool = _switch(CODE, help="Run the model's code, in a sandbox.", toml="refused")
    unsafe_no_sandbox: bool = _switch(CODE, help="Where there is no sandbox, run the code without one.", toml="refused")
    label: str | None = option(
        ANY_RUN, "NAME", "This run's name. Runs that share one are seeds of a recipe.", also=("score",), toml="read")
    lang: str | None = option(
        ANY_RUN, "en|zh", "The language of results, help and refusals. Default: VLMEVAL_LANG, or English.", toml="read",
        also=("sweep", "score", "judge", "smoke", "compare", "report", "contamination", "speed", "split", "tasks",
              "inspect", "download"))
    overwrite: bool = _switch(
        ANY_RUN, help="Replace the results that the folder holds.", also=("sweep", "score", "judge"), toml="refused")
# fmt: on


@dataclass(frozen=True, kw_only=True)
class ModelOptions(LoadOptions, BackendOptions):
    """All that opening a model takes."""


OPTIONS = declared_in(ItemOptions, AskOptions, FileOptions, LoadOptions, BackendOptions, RunOptions)


def changed(options: object) -> dict[str, Any]:
    """Those of a layer's options that are not at their defaults, by name."""
    return {name: value for name, value in vars(options).items() if value not in (None, OPTIONS[name].default)}


def refuse_idle(options: object, case: Case) -> None:
    """Refuse the options that were given, and that do nothing in this case."""
    given = [OPTIONS[name] for name, value in changed(options).items() if value]
    refuse_all(
        [tr("{flag} {refusal!t}", flag=record.flag, refusal=case.value) for record in given if case in record.idle]
    )


def signed_options(options: object, selection: Selected) -> dict[str, Any]:
    """A task's `Signature.options`: what was set, changes its answers, and has no field of its own there."""
    shown = {}
    for name, value in changed(options).items():
        record = OPTIONS[name]
        tasks = record.tasks_for(value)
        if record.signed and (tasks is None or tasks.include(selection)):
            shown[name] = record.signed(value, selection)
    return {name: value for name, value in shown.items() if value is not None}
