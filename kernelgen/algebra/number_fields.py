"""Put real algebraic numbers into one field, in which arithmetic is exact and zero is decidable."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add, mul

from sympy import QQ, Expr, Symbol, default_sort_key, minimal_polynomial, primitive_element

from .exact import Number, adjoined, polynomial

MAX_DEGREE = 16

_X = Symbol("x")


class FieldTooLarge(ArithmeticError):
    """The field's degree would pass `MAX_DEGREE` with this root."""

    def __init__(self, root: Expr) -> None:
        self.root = root


def in_one_field(values: Sequence[Expr]) -> list[Number]:
    """Convert rational functions of square roots, cosines and sines."""
    roots = sorted({root for value in values for root in roots_in(value)}, key=default_sort_key)
    known = dict(zip(roots, _adjoin(roots), strict=True))

    def converted(value: Expr) -> Number:
        if value.is_Rational:
            return QQ.from_sympy(value)
        if value in known:
            return known[value]
        if value.is_Pow:
            return (converted(value.base) if value.exp.is_Integer else known[_root(value)]) ** (
                value.exp.p
            )
        return reduce(add if value.is_Add else mul, map(converted, value.args))

    return [converted(value) for value in values]


def roots_in(value: Expr) -> Iterator[Expr]:
    """Yield the irrational parts from which the four operations make a number."""
    if value.is_Add or value.is_Mul:
        for part in value.args:
            yield from roots_in(part)
    elif value.is_Pow:
        yield from roots_in(value.base) if value.exp.is_Integer else [_root(value)]
    elif not value.is_Rational:
        yield value


def _root(power: Expr) -> Expr:
    return power.base ** (power.exp / power.exp.p)


def _adjoin(roots: list[Expr]) -> list[Number]:
    """Take one root at a time, so that too large a field is refused before it takes long."""
    if not roots:
        return []
    generator, minimal = roots[0], minimal_polynomial(roots[0], _X, polys=True)
    steps = []
    for root in roots:
        if max(minimal.degree(), minimal_polynomial(root, _X, polys=True).degree()) > MAX_DEGREE:
            raise FieldTooLarge(root)
        minimal, (old, new), polynomials = primitive_element(
            [generator, root], _X, ex=True, polys=True
        )
        if minimal.degree() > MAX_DEGREE:
            raise FieldTooLarge(root)
        generator = old * generator + new * root
        steps.append(polynomials)
    number, numbers = adjoined(generator, minimal), []
    for of_earlier, of_root in reversed(steps):
        numbers.append(polynomial(of_root, number))
        number = polynomial(of_earlier, number)
    return numbers[::-1]
