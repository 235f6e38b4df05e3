"""A clone's Python as syntax trees: what a name in one file stands for, and all that a piece of code uses."""

import ast
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypeVar

from vlmeval.languages import tr
from vlmeval.models import code

_T = TypeVar("_T")


@dataclass(frozen=True)
class Definition:
    """A statement at the top of a file: a class, a function or an assignment."""

    file: PurePosixPath
    node: ast.AST

    @property
    def name(self) -> str:
        return str(getattr(self.node, "name", ""))


@dataclass(frozen=True)
class _Module:
    tree: ast.Module
    bound: dict[str, list[ast.AST]]
    """The statements that give each name its value, or change it."""
    imported: dict[str, list[str]]
    """The dotted names that each name was imported as. Under `*` are the modules that were imported whole."""
    modules: list[str]
    """All that it imports, by full name."""


class Clone:
    def __init__(self, root: Path, sources: Mapping[PurePosixPath, bytes]) -> None:
        self.root = root
        self.sources = sources
        self._by_name: dict[str, list[PurePosixPath]] = {}
        for file in sources:
            self._by_name.setdefault(_module_name(file).name, []).append(file)
        self._modules: dict[PurePosixPath, _Module] = {}
        self._uses: dict[Definition, list[Definition]] = {}

    @functools.cached_property
    def unreadable(self) -> list[PurePosixPath]:
        """Model files that this version of Python cannot parse."""
        networks = (file for file, source in self.sources.items() if is_model_file(file) and b"def forward(" in source)
        return [file for file in networks if not self._module(file).tree.body]

    def whole(self, file: PurePosixPath) -> Definition:
        return Definition(file, self._module(file).tree)

    def definitions(self, file: PurePosixPath) -> list[Definition]:
        return [Definition(file, node) for node in _top_level(self._module(file).tree)]

    def place(self, file: PurePosixPath, node: ast.AST) -> str:
        return f"{self.root / file}:{getattr(node, 'lineno', 1)}"

    def describe(self, definition: Definition) -> str:
        return tr("{name} in {file}", name=definition.name, file=self.root / definition.file)

    def defined(self, file: PurePosixPath, name: str) -> list[Definition]:
        """What a dotted name such as `mm.Attention` stands for in the clone."""
        return [found for found in self.resolve(file, name) if isinstance(found, Definition)]

    def library_names(self, file: PurePosixPath, name: str) -> list[str]:
        """What a dotted name stands for outside the clone: `torch.nn.Linear` for `nn.Linear`."""
        return [found for found in self.resolve(file, name) if isinstance(found, str)]

    def resolve(self, file: PurePosixPath, name: str, seen: frozenset[object] = frozenset()) -> list[Definition | str]:
        """The clone's definitions of a dotted name, or its full name in a library. `seen` ends circular imports."""
        if not name or (file, name) in seen or name.count(".") > 12:
            return []
        module = self._module(file)
        first, dot, rest = name.partition(".")
        found: list[Definition | str] = [Definition(file, node) for node in module.bound.get(first, ())]
        named = [origin + dot + rest for origin in module.imported.get(first, ())]
        starred = [] if found or named else [f"{origin}.{name}" for origin in module.imported.get("*", ())]
        for origin in (*named, *starred):
            if located := self._locate(file, origin):
                found += self.resolve(*located, seen | {(file, name)})
            elif origin in named:
                found.append(origin)
        return found

    def imports(self, start: PurePosixPath) -> list[PurePosixPath]:
        """The clone's files that importing this one runs."""

        def imported_by(file: PurePosixPath) -> list[PurePosixPath]:
            named = [found[0] for name in self._module(file).modules if (found := self._locate(file, name))]
            packages = [folder / "__init__.py" for each in named for folder in each.parents]
            return [each for each in (*named, *packages) if each in self.sources]

        return _reachable(start, imported_by)[1:]

    def uses(self, definition: Definition) -> list[Definition]:
        if definition not in self._uses:
            found = (each for name in names_in(definition.node) for each in self.defined(definition.file, name))
            self._uses[definition] = list(dict.fromkeys(found))
        return self._uses[definition]

    def reach(
        self, start: Definition, uses: Callable[[Definition], Iterable[Definition]] | None = None
    ) -> list[Definition]:
        """A definition, what it uses, what those use, and so on."""
        return _reachable(start, uses or self.uses)

    def _locate(self, importer: PurePosixPath, name: str) -> tuple[PurePosixPath, str] | None:
        """The file that a dotted name lies in, and the rest of the name.

        Scripts put any folder on the path, so a module is any file whose path ends as its name does: the nearest.
        """
        parts = name.split(".")
        for count in range(len(parts), 0, -1):
            ending = tuple(parts[:count])
            files = [file for file in self._by_name.get(ending[-1], ()) if _module_name(file).parts[-count:] == ending]
            if files := [file for file in files if file != importer]:
                nearest = max(files, key=lambda file: (_shared(file, importer), -len(file.parts)))
                return nearest, ".".join(parts[count:])
        # The clone's own folder may be the package.
        return self._locate(importer, ".".join(parts[1:])) if parts[0] == self.root.absolute().name != "" else None

    def _module(self, file: PurePosixPath) -> _Module:
        if file not in self._modules:
            self._modules[file] = _read(file, self.sources[file])
        return self._modules[file]


def _reachable(start: _T, neighbours: Callable[[_T], Iterable[_T]]) -> list[_T]:
    """A breadth-first search, with `start` first."""
    reached = [start]
    for current in reached:  # It grows meanwhile.
        reached += [each for each in dict.fromkeys(neighbours(current)) if each not in reached]
    return reached


def is_model_file(file: PurePosixPath) -> bool:
    return any(part.lower().startswith("model") for part in file.parts)


def dotted(node: ast.AST) -> str:
    """`a.b.c` for that expression, with or without subscripts. Empty for any other."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=owner, attr=name) if start := dotted(owner):
            return f"{start}.{name}"
        case ast.Subscript(value=owner):
            return dotted(owner)
    return ""


def names_in(node: ast.AST) -> list[str]:
    """Each at its full length: `nn.Linear`, and not `nn` too."""
    owners = {id(each.value) for each in ast.walk(node) if isinstance(each, ast.Attribute)}
    ends = (each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute) and id(each) not in owners)
    return list(dict.fromkeys(filter(None, map(dotted, ends))))


def targets_of(node: ast.AST) -> list[ast.expr]:
    """What a statement assigns to."""
    match node:
        case ast.Assign(targets=targets):
            return [part for target in targets for part in getattr(target, "elts", [target])]
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target, value=ast.expr()):
            return [target]
    return []


def callee_of(statement: ast.AST) -> str:
    """`f` for `x = f(...)`. Empty if the statement's value is no call."""
    value = getattr(statement, "value", None)
    return dotted(value.func) if isinstance(value, ast.Call) else ""


def is_main_block(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__name__" in names_in(node.test)


def _module_name(file: PurePosixPath) -> PurePosixPath:
    return file.parent if file.stem == "__init__" else file.with_suffix("")


def _shared(one: PurePosixPath, other: PurePosixPath) -> int:
    return len(set(one.parents) & set(other.parents))


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """The statements that run on import, also under an `if` or a `try`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from () if is_main_block(child) else _top_level(child)
        elif isinstance(child, ast.stmt):
            yield child


def _names_bound(node: ast.AST) -> list[str]:
    match node:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
            return [name]
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=table, attr="update"))):
            return [dotted(table)]
    return [dotted(target) for target in targets_of(node)]


@functools.lru_cache(maxsize=512)
def _read(file: PurePosixPath, source: bytes) -> _Module:
    tree = code.parse(source) or ast.Module([], [])
    module = _Module(tree, {}, {}, [])
    for node in _top_level(tree):
        for name in _names_bound(node):
            module.bound.setdefault(name.partition(".")[0], []).append(node)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                module.modules.append(alias.name)
                top = alias.name.partition(".")[0]
                module.imported.setdefault(alias.asname or top, []).append(alias.name if alias.asname else top)
        elif isinstance(node, ast.ImportFrom):
            package = file.parts[: -node.level] if node.level else ()
            origin = [*package, *filter(None, [node.module])]
            for alias in node.names:
                whole = origin if alias.name == "*" else [*origin, alias.name]
                module.modules.append(".".join(whole))
                module.imported.setdefault(alias.asname or alias.name, []).append(".".join(whole))
    return module
