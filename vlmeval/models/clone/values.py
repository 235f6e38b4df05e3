"""What an expression in a trainer comes to if the trainer is given no flags."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vlmeval.models.clone.source import dotted, targets_of

_CASTS: dict[str, Callable[..., Any]] = {"bool": bool, "int": int, "float": float, "str": str}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Gt: operator.gt,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


@dataclass(frozen=True)
class Value:
    default: Any
    """`...` if it cannot be read."""
    fixed: bool = False
    """It is written into the code, so no flag can have changed it."""
    choices: tuple[Any, ...] = ()
    omitted: bool = False
    """With no flags the trainer does not pass it, so it is the class's own."""
    stored: bool = False
    """It is a flag's, as the checkpoint has kept it."""
    assigned: bool = False
    """It is set on the config once that is made, so nothing is worked out from it."""
    unlisted: str = ""
    """If set, this stands for any number of settings, which come from that expression."""


UNKNOWN = Value(...)


class Scope:
    """A trainer's flags and variables, whichever of its functions they are in."""

    def __init__(self, nodes: Sequence[ast.AST], stored: Mapping[str, Any]) -> None:
        """`stored` holds the flags' values, where the checkpoint has kept them."""
        self.flags: dict[str, Value] = {}
        self._assigned: dict[str, list[ast.AST]] = {}
        self._lora_keywords = {each.arg: each.value for call in _calls(nodes, "(?i).*lora.*") for each in call.keywords}
        self._items: dict[str, dict[str, ast.expr]] = {}
        for node in nodes:
            match node:
                case ast.Assign(targets=[ast.Subscript(value=table, slice=ast.Constant(value=str(key)))], value=item):
                    self._items.setdefault(dotted(table), {})[key] = item
                case ast.Call(func=ast.Attribute(value=table, attr="update")):
                    self._assigned.setdefault(dotted(table), []).append(node)
                case ast.arg(arg=name):
                    self._assigned.setdefault(name, []).append(node)
                case _:
                    for target in targets_of(node):
                        self._assigned.setdefault(dotted(target), []).append(node)
        for call in _calls(nodes, r".*\.add_argument"):
            self._add_flag(call)
        self.defaults = dict(self.flags)
        self.flags |= {name: Value(stored[name], fixed=True, stored=True) for name in self.flags if name in stored}

    def value(self, node: ast.AST, depth: int = 0) -> Value:
        if (found := _literal(node)) is not UNKNOWN or depth > 8:
            return found
        match node:
            case ast.Name() if expression := self._only_value(dotted(node)):
                return self.value(expression, depth + 1)
            case ast.Name(id=name) | ast.Attribute(attr=name):
                flag = self.flags.get(name, UNKNOWN)
                return replace(flag, fixed=False) if dotted(node) in self._assigned else flag
            case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(name)), otherwise]):
                return self.flags.get(name) or Value(self.value(otherwise, depth + 1).default)
            case ast.Call(func=ast.Name(id=cast), args=[inner]) if cast in _CASTS:
                return self._applied(_CASTS[cast], [inner], depth)
            case ast.UnaryOp(op=sign, operand=inner) if type(sign) in _OPERATORS:
                return self._applied(_OPERATORS[type(sign)], [inner], depth)
            case ast.Compare(left=left, ops=[sign], comparators=[right]) | ast.BinOp(left=left, op=sign, right=right):
                return self._applied(_OPERATORS.get(type(sign), lambda *_: ...), [left, right], depth)
            case ast.IfExp(test=test, body=yes, orelse=no):
                return self._applied(lambda asked, one, other: one if asked else other, [test, yes, no], depth)
        return UNKNOWN

    def lora_keyword(self, name: str) -> Value:
        """What a call that makes a LoRA passes under this name."""
        return self.value(self._lora_keywords[name]) if name in self._lora_keywords else UNKNOWN

    def arguments(self, call: ast.Call, called: ast.AST) -> dict[str, Value]:
        """By name, what a call gives to a class."""
        found = {name: self.value(given) for name, given in zip(_parameters(called), call.args, strict=False)}
        for keyword in call.keywords:
            found |= {keyword.arg: self.value(keyword.value)} if keyword.arg else self.unpacked(keyword.value)
        return found

    def unpacked(self, node: ast.expr) -> dict[str, Value]:
        """By name, what `**node` passes."""
        name = dotted(node)
        later = {key: conditional_value(self.value(item)) for key, item in self._items.get(name, {}).items()}
        match self._only_value(name) or node:
            case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
                return {_literal(key).default: self.value(item) for key, item in zip(keys, values, strict=True)} | later
            case ast.Call(func=ast.Name(id="dict"), args=[]) as call:
                return self.arguments(call, call) | later
            case ast.Call(func=ast.Name(id="vars")) | ast.Attribute(attr="__dict__") if self.flags:
                return self.flags | later
        return unlisted_from(ast.unparse(node))

    def _only_value(self, name: str) -> ast.expr | None:
        """What a variable is assigned, if that happens in one place alone."""
        match self._assigned.get(name):
            case [ast.Assign(targets=[ast.Name()], value=expression) | ast.AnnAssign(value=expression)]:
                return expression
        return None

    def _applied(self, function: Callable[..., Any], operands: Iterable[ast.AST], depth: int) -> Value:
        values = [self.value(operand, depth + 1) for operand in operands]
        if any(value.default is ... for value in values):
            return UNKNOWN
        try:
            result = function(*(value.default for value in values))
        except (TypeError, ValueError, ArithmeticError):
            return UNKNOWN
        fixed = all(value.fixed for value in values)
        return UNKNOWN if result is ... else Value(result, fixed, stored=fixed and any(one.stored for one in values))

    def _add_flag(self, call: ast.Call) -> None:
        given = {keyword.arg: self.value(keyword.value).default for keyword in call.keywords}
        spellings = [name for name in (_literal(node).default for node in call.args) if isinstance(name, str)]
        name = given.get("dest") or max(spellings, key=len, default="").lstrip("-").replace("-", "_")
        switch = {"store_true": False, "store_false": True}.get(str(given.get("action")))
        choices = given.get("choices")
        listed = tuple(choices) if isinstance(choices, list | tuple) else ()
        self.flags.setdefault(name, Value(given.get("default", switch), choices=listed))


def unlisted_from(expression: str) -> dict[str, Value]:
    """In place of settings that cannot be listed, such as a YAML file's. Its key is no setting's name."""
    return {f"**{expression}": Value(..., unlisted=expression)}


def conditional_value(value: Value) -> Value:
    """One that may be passed only under an `if`, as in `if args.window: config.window = args.window`."""
    return replace(value, fixed=False) if value.default else replace(value, default=..., fixed=False, omitted=True)


def default_in(classes: Iterable[ast.AST], key: str) -> Value:
    """A config's default: of a parameter, of a dataclass's field, or in `kwargs.get(key, default)`."""
    for node in (node for one in classes for node in ast.walk(one)):
        match node:
            case ast.FunctionDef(args=signature):
                for parameter, default in zip(signature.args[::-1], signature.defaults[::-1], strict=False):
                    if parameter.arg == key:
                        return _literal(default)
            case ast.AnnAssign(target=ast.Name(id=name), value=default) if name == key:
                return _literal(default)
            case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value=name), default]) if name == key:
                return _literal(default)
    return UNKNOWN


def _calls(nodes: Iterable[ast.AST], pattern: str) -> list[ast.Call]:
    return [node for node in nodes if isinstance(node, ast.Call) and re.fullmatch(pattern, dotted(node.func))]


def _literal(node: ast.AST | None) -> Value:
    try:
        return Value(ast.literal_eval(node), fixed=True)  # type: ignore[arg-type]
    except (ValueError, TypeError):
        return UNKNOWN


def _parameters(called: ast.AST) -> list[str]:
    body = getattr(called, "body", [])
    for node in body:
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            return [parameter.arg for parameter in node.args.args[1:]]
    return [dotted(node.target) for node in body if isinstance(node, ast.AnnAssign)]
