"""Read lm-eval's YAML: includes, `!function`, templates, and which keys are understood."""

import functools
import importlib.util
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from jinja2 import StrictUndefined, Template
from jinja2.sandbox import ImmutableSandboxedEnvironment

from vlmeval.data.decoding import decode
from vlmeval.data.places import at_line
from vlmeval.data.tables import read_bytes
from vlmeval.errors import VlmevalError, first_line, suggestion

Config = dict[str, Any]


@dataclass(frozen=True)
class Function:
    """A `!function module.name` tag. Nothing is imported until it is trusted."""

    name: str
    folder: Path

    def load(self, trusted: bool) -> Callable[..., Any]:
        if not trusted:
            raise VlmevalError(
                "!function {name} would run Python. If you trust it, pass --trust-remote-code.", name=self.name
            )
        module, _, name = self.name.rpartition(".")
        path = self.folder / f"{module.replace('.', '/')}.py"
        try:
            function: Callable[..., Any] = getattr(_module(path), name)
        except Exception as error:
            raise VlmevalError(
                "!function {name} cannot be loaded: {error}.", name=self.name, error=first_line(error)
            ) from error
        return function


def _module(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def read_config(path: Path, including: tuple[Path, ...] = ()) -> Config:
    """With its includes merged in. The file's own keys win."""

    class Loader(yaml.SafeLoader):
        """A class for each file, since `!function` is relative to that file's folder."""

    if path.resolve() in including:
        raise VlmevalError("{path} includes itself.", path=path)
    Loader.add_constructor("!function", lambda _, node: Function(str(node.value), path.parent))
    try:
        text, _ = decode(str(path), read_bytes(path))
        config = yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = at_line(path, mark.line + 1) if mark else path
        problem = getattr(error, "problem", None) or first_line(error)
        raise VlmevalError("{place}: this is not valid YAML ({error!t}).", place=place, error=problem) from error
    if not isinstance(config, dict):
        raise VlmevalError("{path} is not a task: expected keys such as task, dataset_path and doc_to_text.", path=path)
    return with_includes(config, path.parent, (*including, path.resolve()))


def with_includes(config: Config, folder: Path, including: tuple[Path, ...] = ()) -> Config:
    merged: Config = {}
    for name in as_list(config.get("include")):
        if not isinstance(name, str):
            raise VlmevalError("include must name a YAML file, and {name!r} does not.", name=name)
        merged |= read_config(folder / name, including)
    return merged | {key: value for key, value in config.items() if key != "include"}


def index_folder(folder: Path) -> dict[str, list[Config]]:
    """The tasks, groups and tags that the YAML files in and below a folder define."""
    paths = []
    for top, _, names in os.walk(folder):
        paths += [Path(top, name) for name in names if name.endswith((".yaml", ".yml"))]
    index: dict[str, list[Config]] = {}
    for path in sorted(paths):
        try:
            config = read_config(path)
        except VlmevalError:
            continue  # If it is the one that is wanted, its name will be reported missing.
        own_name = config.get("group") or config.get("task")
        for name in (own_name, *as_list(config.get("tag"))):
            if isinstance(name, str):
                index.setdefault(name, []).append(config)
    return index


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def only_keys(config: Mapping[str, Any], known: Collection[str], within: str = "") -> None:
    """Refuse a key that we would not act on, since lm-eval's number might depend on it."""
    for key, value in config.items():
        if key not in known and value is not None:
            hint = suggestion(str(key), known)
            raise VlmevalError("The key {key} is not supported.{hint}", key=f"{within}{key}", hint=hint)


def check_types(config: Mapping[str, Any], within: str = "") -> None:
    for key, value in config.items():
        if value is not None and within + str(key) in _FORMS:
            form, fits = _FORMS[within + key]
            if not fits(value):
                raise VlmevalError("{key} must be {form!t}, not {value!r}.", key=within + key, form=form, value=value)
        if isinstance(value, dict) and not within:
            check_types(value, f"{key}.")


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_length(value: Any) -> bool:
    """lm-eval passes it through `int`, so "8" will do."""
    return re.fullmatch(r"0*[1-9]\d*(\.0)?", str(value), re.ASCII) is not None


def _are(kind: Any) -> Callable[[Any], bool]:
    return lambda value: all(isinstance(part, kind) for part in as_list(value))


def _is(kind: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind)


_TEXT_KEYS = (
    *("output_type", "dataset_path", "dataset_name", "training_split", "validation_split", "test_split"),
    *("fewshot_split", "target_delimiter", "fewshot_delimiter"),
)
_FORMS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(_TEXT_KEYS, ("a text", _is(str))),
    **dict.fromkeys(("description", "gen_prefix"), ("a text", _is(str | Function))),
    **dict.fromkeys(("process_docs", "process_results"), ("a !function", _is(Function))),
    **dict.fromkeys(("dataset_kwargs", "fewshot_config", "generation_kwargs", "metadata"), ("a mapping", _is(dict))),
    **dict.fromkeys(("metric_list", "filter_list"), ("a list of mappings", _are(dict))),
    "num_fewshot": ("a whole number", _is_count),
    "generation_kwargs.max_gen_toks": ("a whole number, 1 or more", _is_length),
    "generation_kwargs.until": ("a text or a list of them", _are(str)),
    "generation_kwargs.do_sample": ("true or false", _is(int)),
    "generation_kwargs.temperature": ("a number, 0 or more", lambda value: _is(int | float)(value) and value >= 0),
}


def render(template: str, row: Mapping[str, Any]) -> str:
    return _template(template).render(row)


@functools.lru_cache(maxsize=256)
def _template(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
    environment.filters["regex_replace"] = lambda text, pattern, new, count=0: re.sub(pattern, new, text, count=count)
    return environment.from_string(source)
