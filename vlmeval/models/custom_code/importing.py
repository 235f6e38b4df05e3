"""Import the class that the user names, as their own scripts would, and forget it again afterwards."""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import itertools
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import VlmevalError, first_line, some, suggestion
from vlmeval.languages import tr
from vlmeval.models.code import is_installed
from vlmeval.options import AUTO, STOCK

_PACKAGE_NUMBERS = itertools.count()


@dataclass(frozen=True)
class Imported:
    model_class: Any
    file: Path
    """As it was named."""
    root: Path
    """Of the clone."""
    sources: list[str]
    """The user's files that were imported with it."""


def find_class(named: str, roots: Sequence[Path]) -> tuple[Path, str]:
    """`FILE:CLASS` as a path and a name. The file is looked for from here, and then around the checkpoint."""
    given, _, name = named.rpartition(":")
    if not given.endswith(".py") or not name.isidentifier():
        raise VlmevalError(
            "--model-class takes {auto}, {stock} or FILE.py:CLASS, as in model/net.py:MyModel, not {named}.",
            auto=AUTO,
            stock=STOCK,
            named=named,
        )
    path = Path(given).expanduser()
    places = [Path()] if given.startswith(("./", "../")) else [Path(), *roots]
    files = [root / path for root in places if (root / path).is_file()]
    if not files:
        raise VlmevalError("--model-class names {given}, which is neither here nor around the checkpoint.", given=given)
    if files[0] == path and (others := [file for file in files if file.read_bytes() != path.read_bytes()]):
        raise VlmevalError(
            "--model-class may mean ./{path} or {others}, which differ. Write the one that you mean in that way.",
            path=path,
            others=others[0],
        )
    return files[0], name


@contextlib.contextmanager
def importing(named: Path, class_name: str) -> Iterator[Imported]:
    """The clone stays on the path meanwhile, since its code may import more as it runs."""
    file = named.absolute()  # Not resolved: in the hub's cache, each file is a link to a blob with no name.
    root = _root_of(file)
    # Under a package name of its own, so that two clones' `model` packages cannot be taken for each other.
    package = f"_vlmeval_clone_{next(_PACKAGE_NUMBERS)}"
    spec = importlib.machinery.ModuleSpec(package, None, is_package=True)
    spec.submodule_search_locations = [str(root)]

    added_paths = [str(root), str(file.parent)]
    set_aside = {name: sys.modules.pop(name) for name in _shadowing_modules([root, file.parent])}
    already_imported = set(sys.modules)
    sys.modules[package] = importlib.util.module_from_spec(spec)
    sys.path[:0] = added_paths
    try:
        module = _import(".".join([package, *file.relative_to(root).with_suffix("").parts]), file)
        own = _user_modules(root, already_imported)
        own_files = [sys.modules[name].__file__ for name in own]
        sources = [Path(each).read_text(encoding="utf-8", errors="replace") for each in own_files if each]
        yield Imported(_class_in(module, class_name, file), named, root, sources)
    finally:
        for path in added_paths:
            sys.path.remove(path)
        for module_name in _user_modules(root, already_imported):
            del sys.modules[module_name]
        sys.modules.update(set_aside)


def _shadowing_modules(folders: Sequence[Path]) -> list[str]:
    """The caller's modules that `from model.layers import ...` would get in place of the clone's files."""
    names = {entry.stem for folder in folders for entry in folder.iterdir() if entry.is_dir() or entry.suffix == ".py"}
    names -= {"vlmeval", "__main__"}
    places = {name: _place_of(module) for name, module in list(sys.modules.items()) if name.partition(".")[0] in names}
    return [name for name, place in places.items() if place and not is_installed(place)]


def _root_of(file: Path) -> Path:
    """The folder above the packages that the file is in. MiniMind's `model` has not always had an __init__.py."""
    folder = file.parent
    while folder.name.isidentifier() and ((folder / "__init__.py").is_file() or folder.name in ("model", "models")):
        folder = folder.parent
    return folder


def _import(name: str, file: Path) -> Any:
    # Python's cache of bytecode misses an edit that keeps a file's size within one second. It would also litter.
    before = sys.pycache_prefix, sys.dont_write_bytecode
    importlib.invalidate_caches()
    with tempfile.TemporaryDirectory() as empty:
        sys.pycache_prefix, sys.dont_write_bytecode = empty, True
        try:
            return importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise VlmevalError(
                "{file} cannot be imported: {kind}: {error}.",
                file=file,
                kind=type(error).__name__,
                error=first_line(error),
            ) from error
        finally:
            sys.pycache_prefix, sys.dont_write_bytecode = before


def _user_modules(root: Path, already_imported: set[str]) -> list[str]:
    """A virtual environment may lie inside the clone, and is no part of it."""
    own = []
    for name in sys.modules.keys() - already_imported:
        place = _place_of(sys.modules[name])
        if place and Path(place).is_relative_to(root) and not is_installed(place) and not name.startswith("vlmeval"):
            own.append(name)
    return own


def _place_of(module: Any) -> str:
    """Its file, or the folder of a package that has none. Read from its dict, as a lazy module would import more."""
    attributes = getattr(module, "__dict__", {})
    folders = attributes.get("__path__")
    # A namespace package's path object looks for its parent when it is read, and that may be gone.
    folders = getattr(folders, "_path", folders)
    return str(attributes.get("__file__") or (folders[0] if isinstance(folders, list) and folders else ""))


def _class_in(module: Any, name: str, file: Path) -> Any:
    networks = [
        key
        for key, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, torch.nn.Module) and value.__module__ == module.__name__
    ]
    found = getattr(module, name, None)
    if not (inspect.isclass(found) and issubclass(found, torch.nn.Module)):
        hint = suggestion(name, networks) or tr(" It has {names}.", names=some(reversed(networks), 8) or tr("none"))
        raise VlmevalError("{file} has no torch module called {name}.{hint}", file=file, name=name, hint=hint)
    return found
