"""Exact numbers such as `-1/2`, `sqrt(5)/4` and `cos(2*pi/7)`. They are parsed, never evaluated."""

import ast
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from sympy import Expr, Rational, cos, pi, sin, sqrt

from .values import Value, quoted

MAX_LENGTH = 120
MAX_ROOTS = 4
MAX_TURN = 64

_EXPECTED = "an exact number such as 2, -1/2, sqrt(3)/2 or cos(2*pi/5)"
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_WHOLE = re.compile(r"[-+]?[0-9]{1,9}")


def exact_number(value: Value) -> Expr:
    """Read a real algebraic number. A decimal stands for just the fraction that it spells."""
    text = value.text(_EXPECTED).lower().replace("\N{MINUS SIGN}", "-")
    if _WHOLE.fullmatch(text):
        return Rational(int(text))
    if len(text) > MAX_LENGTH or len(re.findall("sqrt|cos|sin", text)) > MAX_ROOTS:
        value.fail(
            f"a number may have {MAX_LENGTH} characters and {MAX_ROOTS} of sqrt, cos and sin, "
            "and this one is over that limit."
        )
    try:
        number = _number(ast.parse(text, mode="eval").body, text)
        if number.has(pi) and number.replace(cos, _one).replace(sin, _one).has(pi):
            raise ValueError("pi can only be part of an angle")
    except SyntaxError:
        value.fail(f"found {quoted(text)}, expected {_EXPECTED}.")
    except ValueError as error:
        value.fail(f"found {quoted(text)}, but {error}.")
    return number


def _one(_: Expr) -> Expr:
    return Rational(1)


def _number(node: ast.expr, text: str) -> Expr:
    match node:
        case ast.Constant(value=int() | float()):
            digits = ast.get_source_segment(text, node) or ""
            if not re.fullmatch(r"[0-9]{0,20}\.?[0-9]{0,20}", digits):
                raise ValueError("a number may only have up to 20 plain digits")
            return Rational(Fraction(digits))
        case ast.Name(id="pi"):
            return pi
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_number(operand, text))
        case ast.BinOp(left=left, op=operation, right=right) if type(operation) in _OPERATORS:
            operands = _number(left, text), _number(right, text)
            if isinstance(operation, ast.Div) and operands[1].equals(0):
                raise ValueError("it divides by zero")
            return _OPERATORS[type(operation)](*operands)
        case ast.Call(func=ast.Name(id="sqrt"), args=[argument], keywords=[]):
            if not (square := _number(argument, text)).is_positive and square != 0:
                raise ValueError("matrices are real, so sqrt needs a positive number")
            return sqrt(square)
        case ast.Call(func=ast.Name(id="cos" | "sin" as name), args=[argument], keywords=[]):
            turns = _number(argument, text) / pi
            if not turns.is_Rational or turns.q > MAX_TURN:
                raise ValueError(f"an angle must be k*pi/n, with n up to {MAX_TURN}")
            return (cos if name == "cos" else sin)(turns * pi)
    raise SyntaxError
