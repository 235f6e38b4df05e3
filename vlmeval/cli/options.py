"""The options that commands share. Each is a field of `Settings`."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from vlmeval.controls import CONTROLS
from vlmeval.errors import VlmevalError
from vlmeval.languages import speaking
from vlmeval.options import flag_of
from vlmeval.settings import Settings

_Table = dict[str, tuple[Any, str, str, str]]
"""For each setting: its type, its flag, the name of its value, and its help."""

DATA: _Table = {
    "data_root": (Path, "--data-root", "DIR", "Read data sets from DIR/<owner>/<name>, not from the hub."),
    "limit": (int, "--limit", "N", "Only N items of each task, or of each of its subjects. The run is partial."),
}
FRESH: _Table = {
    "fresh": (int, "--fresh", "N", "Draw N new items for each built-in task, from --seed."),
    "seed": (int, "--seed", "N", "For examples, samples and fresh items. Default: 1234."),
}
ASKING: _Table = {
    "shots": (int, "--shots", "N", "Worked examples before each item."),
    "chat": (bool, "--chat/--no-chat", "", "Use the chat template. Default: on, unless it is a base model."),
    "system": (str, "--system", "TEXT", "A system message, before any that an item has."),
    "thinking": (bool, "--thinking/--no-thinking", "", "Let the model think before it replies. Default: off."),
    "bos": (bool, "--bos", "", "Begin plain prompts with the BOS token, as MiniMind's training does."),
    "method": (str, "--method", "generate|rank", "Read a reply, or rank a closed set of answers by likelihood."),
    "max_new_tokens": (int, "--max-new-tokens", "N", "Replace the task's limit on a reply."),
    "window": (int, "--window", "N", "Tokens in a perplexity window. Default: MiniMind's own, or the context."),
    "stride": (int, "--stride", "N", "Tokens between perplexity windows. Default: the window."),
}
CONTROLLING: _Table = {
    "blind": (bool, "--blind", "", "Also run with a blank picture, to show what the picture adds."),
    "controls": (list[str], "--control", "NAME", f"Also run with evidence taken away: {', '.join(CONTROLS)}."),
}
SAMPLING: _Table = {
    "samples": (int, "--samples", "N", "Also sample N replies an item, for pass@k and majority vote."),
    "temperature": (float, "--temperature", "T", "For --samples. Default: 0.8."),
    "verifier": (str, "--verifier", "MODEL", "Picks the best of the samples."),
    "judge": (str, "--judge", "MODEL", "Grades open-ended replies."),
}
CODE: _Table = {
    "run_code": (bool, "--run-code", "", "Run the model's code, in a sandbox."),
    "unsafe_no_sandbox": (bool, "--unsafe-no-sandbox", "", "Where there is no sandbox, run the code without one."),
}
OWN_DATA: _Table = {
    "metric": (str, "--metric", "NAME", "match, exact_match, contains, keywords, json, tool_calls, loss, "
               "perplexity, vqa_accuracy, anls, relaxed_accuracy, cer, yes_no, caption or judge."),
    "columns": (list[str], "--column", "ROLE=NAME", "Use another column, as in question=review, or none: image="),
    "categories": (list[str], "--category", "NAME", "Also report by this column."),
    "prompt": (str, "--prompt", "TEXT", "Added after the question, or a template with {question}."),
    "sheet": (str, "--sheet", "NAME", "The workbook's sheet to read."),
    "gold": (str, "--gold", "KIND", "What an answer to choices is: text, letter, index0 or index1."),
}  # fmt: skip
MODEL: _Table = {
    "tokenizer": (str, "--tokenizer", "DIR", "Folder or hub id. Default: found near the model."),
    "vision_encoder": (str, "--vision-encoder", "DIR", "MiniMind-V's encoder. Default: found near the model."),
    "lora": (str, "--lora", "PATH", "A MiniMind LoRA file or a PEFT folder to merge."),
    "lora_scale": (float, "--lora-scale", "X", "What your code multiplies a LoRA by, such as alpha / rank."),
    "model_class": (str, "--model-class", "auto|stock|FILE:CLASS", "Run your own model code, or say it is stock."),
    "model_config": (list[str], "--model-config", "KEY=VALUE", "Set a value of the model's config."),
    "processor": (list[str], "--processor", "KEY=VALUE", "Set an option of the image processor."),
    "assume": (list[str], "--assume", "KEY=VALUE", "Replace what `inspect` lists as assumed. A server: sees=true."),
    "trust_remote_code": (bool, "--trust-remote-code", "", "Run Python that comes with a model or a YAML task."),
    "dtype": (str, "--dtype", "TYPE", "float32, float16 or bfloat16."),
    "device": (str, "--device", "NAME", "cpu, cuda, mps, or split over all GPUs. Default: the best present."),
    "max_length": (int, "--max-length", "N", "Use a shorter context than the model has."),
}
RUNNING: _Table = {
    "batch_size": (int, "--batch-size", "N", "The most requests at once. Default: automatic."),
    "plain": (bool, "--plain", "", "One request at a time, sharing nothing. Slow."),
}
SERVER: _Table = {
    "timeout": (float, "--timeout", "SECONDS", "For a whole reply. Default: 120."),
    "request": (list[str], "--request", "KEY=VALUE", "Set a field of each request. KEY= leaves one out, and "
                "judge.KEY is for the judge."),
}  # fmt: skip
OVERWRITE: _Table = {"overwrite": (bool, "--overwrite", "", "Replace the results that the folder holds.")}
LABEL: _Table = {"label": (str, "--label", "NAME", "What reports and comparisons call this run.")}
CONFIG: _Table = {"config": (Path, "--config", "FILE", "Take tasks and options from a run.toml. Flags override it.")}
LANGUAGE: _Table = {"lang": (str, "--lang", "en|zh", "The results' language. Default: VLMEVAL_LANG, or English.")}
GROUPS = {
    "Items": DATA | FRESH,
    "How items are asked": ASKING,
    "Controls": CONTROLLING,
    "Your own data": OWN_DATA,
    "Loading the model": MODEL,
    "Sampling and judging": SAMPLING,
    "Generated code": CODE,
    "Speed": RUNNING,
    "A model behind a server": SERVER,
}
"""The headings of --help. The other options stand first, under none."""


def with_settings(table: _Table) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options. It receives them together, as `settings`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in table}
            chosen = {name: _value(name, value) for name, value in given.items() if value is not None}
            if "config" in chosen:
                from vlmeval import config

                file = chosen.pop("config")
                tasks, chosen = config.read(file, chosen)
                arguments["tasks"] = arguments["tasks"] or tasks
            settings = Settings(**chosen)
            with speaking(settings.lang):
                command(**arguments, settings=settings)

        # typer reads a command's options from its signature.
        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        parameters = [*own, *(_parameter(name, *spec) for name, spec in table.items())]
        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def only(table: _Table, *names: str) -> _Table:
    return {name: table[name] for name in names}


def _parameter(name: str, kind: Any, flag: str, value: str, help: str) -> inspect.Parameter:
    annotation = Annotated[kind | None, typer.Option(flag, metavar=value or None, help=help, show_default=False)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _value(name: str, value: Any) -> Any:
    if name in ("prompt", "system"):
        return value.replace("\\n", "\n")
    if name in ("categories", "controls"):
        return tuple(value)
    if not isinstance(value, list):
        return value
    for pair in value:
        if "=" not in pair:
            shown = "one of them" if name == "request" else pair  # It may hold a secret.
            raise VlmevalError(f"{flag_of(name)} takes KEY=VALUE, and {shown} has no '='.")
    pairs = (pair.split("=", 1) for pair in value)
    return {key.strip(): text if name == "columns" else _typed(text) for key, text in pairs}


def _typed(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
