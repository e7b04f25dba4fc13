"""What the name of a free size says: that it is a batch, a length, nothing, or a formula."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

# From the surest to the least sure: N is also a number of points, boxes or nodes.
BATCH = tuple(
    re.compile(pattern, re.IGNORECASE) for pattern in ("batch", r"^(b|bs|bsz|nb)$", "^n$")
)
LENGTH = re.compile(
    r"seq|len|time|step|frame|height|width|rows|cols|channel|point|node|edge|token|word|phone"
    r"|box|roi|anchor|quer|detection|patch|audio|past|^[thwlsc]$",
    re.IGNORECASE,
)
# Made up by a tool: unk__7, DynamicDimension.0, p2o.DynamicDimension.1, x_dynamic_axes_1, s0.
INVENTED = re.compile(r"^\?$|^unk|dim_?\d+$|dynamic|^p2o\.|^[sud]\d+$", re.IGNORECASE)

_LONGEST_FORMULA = 200
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "min": min,
    "max": max,
}


def terms(name: str) -> set[str]:
    """The names in a formula such as `past + 1`. Empty if it is not one."""
    tree = _parse(name)
    if tree is None:
        return set()
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return {one for one in names if one.lower() not in _FUNCTIONS}


def evaluate(name: str, named: Mapping[str, int]) -> int | None:
    """The size that a name or a formula stands for, if `named` settles it."""
    if name in named or (tree := _parse(name)) is None:
        return named.get(name)
    try:
        size = _value(tree, named)
    except (KeyError, TypeError, ArithmeticError):
        return None
    return int(size) if size >= 0 and size == int(size) else None


def _parse(name: str) -> ast.expr | None:
    try:
        tree = ast.parse(name, mode="eval").body if len(name) <= _LONGEST_FORMULA else None
    except (SyntaxError, ValueError):
        return None
    return tree if isinstance(tree, (ast.BinOp, ast.Call)) else None


def _value(node: ast.expr, named: Mapping[str, int]) -> Any:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.Name):
        return named[node.id]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_value(node.operand, named)
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left, named), _value(node.right, named))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return _FUNCTIONS[node.func.id.lower()](*(_value(one, named) for one in node.args))
    raise TypeError
