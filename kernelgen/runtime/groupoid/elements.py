"""Multiply the elements of a class's group, and read them as a user gives them."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .plan import NodeClass

Indices = NDArray[np.int64]

_TOLERANCE = 1e-5
_MOST_COMPARED = 2**22


def products(node: NodeClass) -> Indices:
    """Return the table whose entry [g, h] is gh."""
    return _table(node.steps)


@lru_cache(64)
def _table(steps: tuple[tuple[int, ...], ...]) -> Indices:
    rows, reached = {0: np.arange(len(steps[0]) if steps else 1)}, [0]
    for earlier in reached:
        for step in steps:
            if step[earlier] not in rows:
                rows[step[earlier]] = np.take(step, rows[earlier])
                reached.append(step[earlier])
    return np.array([rows[g] for g in range(len(rows))], np.int64)


def as_array(value: Any, what: str) -> NDArray[Any]:
    """Read a tensor, an array, or nested lists of them."""
    if isinstance(value, Tensor):
        value = value.detach().cpu()
        return np.asarray(value.double() if value.is_floating_point() else value)
    try:
        if isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
            return np.array([as_array(item, what) for item in value])
        return np.asarray(value)
    except ValueError:
        raise ValueError(f"{what} has rows of different lengths") from None


def as_indices(array: NDArray[Any], bound: int, what: str, of: str) -> Indices:
    """Return a copy of whole numbers from 0 to below a bound, or refuse them."""
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{what} must hold whole numbers, got {array.dtype}")
    if (wrong := np.flatnonzero((array < 0) | (array >= bound))).size:
        raise ValueError(
            f"{what} has {array.flat[wrong[0]]} at place {wrong[0]}, but there are {bound} {of}"
        )
    return array.astype(np.int64)


def by_class(value: Any, names: Sequence[str], what: str) -> Mapping[str, Any]:
    """Read a dict from some of the classes. If there is just one, its value may stand alone."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        if len(names) == 1:
            return {names[0]: value}
        raise TypeError(
            f"{what} must be a dict by class ({', '.join(names)}), got {type(value).__name__}"
        )
    for name in value:
        if name not in names:
            raise ValueError(f"{what} has the class {name!r}, expected one of {list(names)}")
    return value


def read_elements(value: Any, node: NodeClass, count: int, what: str) -> Indices:
    """Read `count` indices, matrices or words, or one for all. None is the identity."""
    array = as_array(0 if value is None else value, what)
    if array.dtype.kind == "U":
        if isinstance(value, list | tuple) and not all(isinstance(word, str) for word in value):
            raise TypeError(f"{what} mixes words with other values. The identity's word is '1'.")
        words, places = np.unique(array, return_inverse=True)
        found = np.array([_word(str(word), node, what) for word in words], np.int64)
        found = found[places].reshape(array.shape)
    elif array.ndim >= 2:
        found = _matrices(array, node, what)
    else:
        found = as_indices(array, len(node.elements), what, f"elements at {node.name}")
    if found.shape not in ((), (count,)):
        raise ValueError(f"{what} must have one element or {count}, got {list(found.shape)}")
    return np.broadcast_to(found, count).copy()


def _word(word: str, node: NodeClass, what: str) -> int:
    table, element = products(node), 0
    for factor in re.split(r"[\s*]+", word.replace("**", "^").strip()):
        match = re.fullmatch(r"(\w+)(?:\^(-?[0-9]{1,4}))?", factor)
        if not match or match[1] not in (*node.letters, "1"):
            raise ValueError(
                f"{what} has the word {word[:60]!r}, expected '1' or a product of the generators "
                f"at {node.name} ({', '.join(node.letters) or 'none'})"
            )
        if match[1] in node.letters:
            generator = node.steps[node.letters.index(match[1])][0]
            for _ in range(int(match[2] or 1) % len(table)):
                element = table[element, generator]
    return int(element)


def _matrices(array: NDArray[Any], node: NodeClass, what: str) -> Indices:
    known = np.array(node.elements, float)
    if array.shape[-2:] != known.shape[1:] or array.dtype.kind not in "iuf":
        raise ValueError(
            f"{what} must hold indices, words, or real {len(known[0])}x{len(known[0])} matrices, "
            f"got {array.dtype} of the shape {list(array.shape)}"
        )
    known = known.reshape(len(known), -1)
    given = array.reshape(-1, known.shape[1])
    parts = np.array_split(np.nan_to_num(given), 1 + len(given) * len(known) // _MOST_COMPARED)
    found = np.concatenate([((known**2).sum(1) - 2 * part @ known.T).argmin(1) for part in parts])
    if (wrong := np.flatnonzero(~(abs(known[found] - given).max(1) < _TOLERANCE))).size:
        raise ValueError(
            f"{what} has a matrix at place {wrong[0]} that is not in the group at {node.name}: "
            f"{given[wrong[0]].reshape(array.shape[-2:]).tolist()}"
        )
    return found.reshape(array.shape[:-2])
