"""run.toml: a run's tasks and options, with which `--config` repeats it on another model."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from vlmeval import catalog
from vlmeval.errors import VlmevalError, first_line, suggestion
from vlmeval.options import OPTIONS, changed
from vlmeval.settings import Settings
from vlmeval.store.files import write_file
from vlmeval.store.overwrite_guard import refuse_foreign

FILE = "run.toml"
_MARK = "# Written by vlmeval"
_HEADER = f"{_MARK}. Repeat it on another model: vlmeval run MODEL --config run.toml\n"


def claim(folder: Path) -> None:
    path = folder / FILE
    if not (path.is_file() and path.read_bytes().startswith(_MARK.encode())):
        refuse_foreign([path])


def write(folder: Path, tasks: Sequence[object], settings: Settings) -> None:
    """Tasks that earlier commands ran with the same options stay listed. A program's own task cannot be."""
    path = folder / FILE
    names = [_absolute(task) for task in tasks if isinstance(task, str | os.PathLike)]
    if not names:
        return
    kept = {name: value for name, value in changed(settings).items() if OPTIONS[name].toml == "written"}
    options = {name: _absolute(value) if OPTIONS[name].path else value for name, value in kept.items()}
    try:
        written = msgspec.toml.decode(msgspec.toml.encode(options))
    except (TypeError, ValueError):  # A program has passed a live judge, or an option that TOML cannot hold.
        return
    before = _table(path) if path.exists() else {}
    earlier = before.pop("tasks", [])
    only_read = {name for name, option in OPTIONS.items() if option.toml == "read"}
    users = {key: before.pop(key) for key in list(before) if key.replace("-", "_") in only_read}
    if before == written:
        names = list(dict.fromkeys([*earlier, *names]))
    if (earlier, before) != (names, written):  # Otherwise the user's comments in it stay.
        write_file(path, _HEADER + msgspec.toml.encode({"tasks": names, **users, **written}).decode())


def read(path: Path, given: Mapping[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """Its tasks, and its options with those `given` on the command line in their place."""
    paths = {name for name, option in OPTIONS.items() if option.path}
    types = {name: str if name in paths else option.type for name, option in OPTIONS.items()} | {"tasks": list[str]}
    options: dict[str, Any] = {}
    for key, value in _table(path).items():
        name = key.replace("-", "_")
        if name in OPTIONS and OPTIONS[name].toml == "refused":
            raise VlmevalError(
                "{path} sets {key}, which a file cannot. Take it out, and pass {flag}.",
                path=path,
                key=key,
                flag=OPTIONS[name].flag,
            )
        if name not in types:
            raise VlmevalError(
                "{path}: there is no option {key}.{hint}", path=path, key=key, hint=suggestion(name, types)
            )
        try:
            options[name] = msgspec.convert(value, types[name])
        except msgspec.ValidationError as error:
            raise VlmevalError(
                "{path}: {key} cannot be {value!r} ({error}).", path=path, key=key, value=value, error=error
            ) from error
    tasks = [_located(name, path.parent) for name in options.pop("tasks", [])]
    for name in options.keys() & {"judge", "verifier"} - given.keys():
        if "://" in options[name]:  # It would be sent the user's key, and the replies.
            raise VlmevalError(
                "{path} names a server, which a file cannot. Pass {flag} {url}",
                path=path,
                flag=OPTIONS[name].flag,
                url=options[name],
            )
    found = {name: _located(value, path.parent) if name in paths else value for name, value in options.items()}
    merged = {name: found[name] | value for name, value in given.items() if isinstance(found.get(name), dict)}
    return tasks, {**found, **given, **merged}


def _table(path: Path) -> dict[str, Any]:
    try:
        return dict(msgspec.toml.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf")))
    except OSError as error:
        raise VlmevalError(
            "{path} cannot be read: {reason}. Check --config.", path=path, reason=error.strerror
        ) from error
    except (msgspec.DecodeError, ValueError) as error:
        raise VlmevalError("{path} is not valid TOML: {error}.", path=path, error=first_line(error)) from error


def _absolute(value: Any) -> Any:
    """A path in full, so that the file works from any folder. A task's name, a hub id or a URL stays as it is."""
    if not isinstance(value, str | os.PathLike) or (isinstance(value, str) and value in catalog.registered()):
        return value
    return os.path.abspath(value) if os.path.exists(value) else str(value)


def _located(name: str, beside: Path) -> str:
    """A relative path is tried from here, and then from beside the file."""
    is_beside = not os.path.exists(name) and os.path.exists(beside / name) and name not in catalog.registered()
    return str(beside / name) if is_beside else name
