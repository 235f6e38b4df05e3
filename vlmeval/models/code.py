"""Hash Python code by what it does: comments, docstrings, layout and the version of Python make no difference."""

import ast
import inspect
import sys
import sysconfig
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vlmeval.records import content_hash

_IGNORED_FIELDS = ("ctx", "kind", "type_comment", "type_ignores")
_LIBRARIES = ("torch", "transformers", "peft", "accelerate", "builtins", "typing", "abc")


def parse(source: bytes | str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About escapes in its strings.
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def fingerprint(source: bytes | str) -> str:
    tree = parse(source)
    return content_hash(repr(source), 16) if tree is None else hash_tree(tree)


def hash_tree(node: ast.AST) -> str:
    return content_hash(_as_lists(node), 16)


def _as_lists(node: Any) -> Any:
    """A syntax tree as lists. Empty fields are left out, since each version of Python adds some."""
    if isinstance(node, list):
        return [_as_lists(child) for child in node if not _is_docstring(child)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # Python 3.12 puts empty strings between some of an f-string's parts.
        return ["JoinedStr", [_as_lists(part) for part in node.values if getattr(part, "value", None) != ""]]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _as_lists(value) for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS}
    return [type(node).__name__, sorted((name, value) for name, value in fields.items() if value not in (None, []))]


def _is_docstring(node: Any) -> bool:
    """A docstring, or a string that serves as a comment."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def is_installed(file: str | Path) -> bool:
    """Whether a file is part of Python or of a library, and so no user's own."""
    path = Path(file)
    in_packages = bool({"site-packages", "dist-packages"} & set(path.parts))
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def sources_of(classes: Iterable[type]) -> list[str]:
    """The code behind these classes and their bases, other than torch's and transformers'."""
    sources = {}
    for owner in {base for kind in set(classes) for base in kind.__mro__}:
        if owner.__module__.partition(".")[0] in _LIBRARIES:
            continue
        try:
            sources[owner.__module__] = inspect.getsource(sys.modules[owner.__module__])
        except (OSError, TypeError, KeyError):  # It was typed into a notebook, and only its bytecode is left.
            compiled = [member.__code__.co_code for member in vars(owner).values() if inspect.isfunction(member)]
            sources[owner.__qualname__] = repr(compiled)
    return list(sources.values())


def hash_code(sources: Iterable[bytes | str]) -> str:
    return content_hash(sorted(set(map(fingerprint, sources))), 16)
