"""Put real algebraic numbers into one field, in which arithmetic is exact and zero is decidable."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add, mul

from sympy import (
    QQ,
    AlgebraicNumber,
    Expr,
    Symbol,
    chebyshevt_poly,
    cos,
    default_sort_key,
    minimal_polynomial,
    pi,
    primitive_element,
    sin,
)
from sympy.polys.numberfields.subfield import field_isomorphism_pslq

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
    known = _adjoin(roots)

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


def _adjoin(roots: list[Expr]) -> dict[Expr, Number]:
    """Take one root at a time, so that too large a field is refused before it takes long."""
    numbers = [AlgebraicNumber((minimal_polynomial(root, _X, polys=True), root)) for root in roots]
    # The root of the highest degree often generates the others, which is quick to find.
    numbers.sort(key=lambda number: -number.minpoly.degree())
    if not numbers:
        return {}
    generator, steps = numbers[0], []
    for number in numbers:
        if number.minpoly.degree() > MAX_DEGREE:
            raise FieldTooLarge(number.root)
        is_possible = generator.minpoly.degree() % number.minpoly.degree() == 0
        if is_possible and (found := _as_polynomial(number, generator)):
            steps.append(([QQ(1), QQ(0)], [*map(QQ.convert, found)]))
            continue
        both = generator.root, number.root
        minimal, (old, new), polynomials = primitive_element(both, _X, ex=True, polys=True)
        if minimal.degree() > MAX_DEGREE:
            raise FieldTooLarge(number.root)
        generator = AlgebraicNumber((minimal, old * both[0] + new * both[1]))
        steps.append(polynomials)
    element, known = adjoined(generator.root, generator.minpoly), {}
    for number, (of_earlier, of_root) in zip(numbers[::-1], steps[::-1], strict=True):
        known[number.root] = polynomial(of_root, element)
        element = polynomial(of_earlier, element)
    return known


def _as_polynomial(number: AlgebraicNumber, generator: AlgebraicNumber) -> list[Expr] | None:
    """Return the coefficients that make a number of a generator, if they are found."""
    angle, step = _angle(number.root), _angle(generator.root)
    if angle is not None and step is not None:
        # cos(kx) is Chebyshev's polynomial of cos(x). At degree 16, searching takes half a minute.
        for k in range(2 * step.q):
            if (k * step - angle) % 2 == 0:
                return list(chebyshevt_poly(k, _X, polys=True).all_coeffs())
    found: list[Expr] | None = field_isomorphism_pslq(number, generator)
    return found


def _angle(root: Expr) -> Expr | None:
    """Return the x for which a root is cos(x pi), if it is a cosine or a sine."""
    if isinstance(root, cos | sin):
        return (root.args[0] if isinstance(root, cos) else pi / 2 - root.args[0]) / pi
    return None
