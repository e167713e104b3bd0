"""The classes that have kernels of their own, and finding them in a graph."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, ranges, starts_of
from .labelling import canonical
from .settings import Labels, Settings
from .shapes import Shape
from .survey import survey
from .topology import Topology

CLASSES_FILE = "_classes.jsonl"
UNSEEN = -1

_MOST_REMEMBERED = 2**17


class KeptClass(NamedTuple):
    """A representative, and the weight in each entry [target's member, source's] of its kernel."""

    shape: Shape
    invariant: int
    pattern: Array


class Classification(NamedTuple):
    """Each message's class, and the isomorphism from the class's representative to it.

    `order` has `lengths[message]` entries for each message. They give the representative's members
    of the source, and then of the target, as places among the members at that end.
    """

    classes: Array
    lengths: Array
    order: Array


class Catalogue:
    """A package's settings and classes. The `unrolled` ones have generated kernels.

    `fan_in[source is "neighbours"][target is "neighbours"]` is the mean number of rows that reach
    a row, in the graphs that the package was built from.
    """

    def __init__(
        self,
        settings: Settings,
        classes: Sequence[KeptClass],
        unrolled: Sequence[int],
        fan_in: Sequence[Sequence[float]],
    ) -> None:
        self.settings, self.classes = settings, list(classes)
        self.unrolled, self.fan_in = list(unrolled), fan_in
        self._largest = max((len(kept.shape.roles) for kept in classes), default=0)
        self._candidates: dict[int, list[int]] = {}
        for number, kept in enumerate(classes):
            self._candidates.setdefault(kept.invariant, []).append(number)
        self._wanted = np.array(sorted(self._candidates), np.uint64)
        self._forms: dict[int, tuple[bytes, Array]] = {}
        self._known: dict[bytes, tuple[int, Array]] = {}

    def dumps(self) -> str:
        """Return JSON, with a line for each class."""
        header = {
            "settings": asdict(self.settings),
            "unrolled": self.unrolled,
            "fan_in": self.fan_in,
        }
        lines = [
            {name: array.tolist() for name, array in kept.shape._asdict().items()}
            | {"invariant": kept.invariant, "pattern": kept.pattern.tolist()}
            for kept in self.classes
        ]
        return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in [header, *lines])

    @staticmethod
    def loads(text: str) -> "Catalogue":
        """Read what `dumps` wrote."""
        header, *lines = map(json.loads, text.splitlines())
        classes = [
            KeptClass(
                Shape.of(line["roles"], line["labels"], line["links"]),
                line["invariant"],
                np.array(line["pattern"], np.int32),
            )
            for line in lines
        ]
        settings: dict[str, Any] = {
            key: Labels(tuple(value[0]), value[1]) if isinstance(value, list) else value
            for key, value in header["settings"].items()
        }
        return Catalogue(Settings(**settings), classes, header["unrolled"], header["fan_in"])

    def canonical(self, number: int) -> tuple[bytes, Array]:
        """Return a class's canonical form. It is not stored, since it may change with igraph."""
        if number not in self._forms:
            self._forms[number] = canonical(self.classes[number].shape)
        return self._forms[number]

    def classify(self, graph: Topology) -> Classification:
        """Find the class of every message."""
        found = survey(graph, self.settings, self._largest, self._wanted)
        if len(self._known) > _MOST_REMEMBERED:
            self._known = {}
        known, matches = self._known, []
        for number, invariant in enumerate(found.invariants.tolist()):
            key = found.key(number).tobytes()
            if key not in known:
                known[key] = self._match(found.shape(number), invariant)
            matches.append(known[key])
        numbers, moves = zip(*matches, _NO_MATCH, strict=True)  # the last serves the key -1
        counts = np.array([*map(len, moves)])
        lengths = counts[found.keys]
        places = np.concatenate(moves)[ranges(starts_of(counts)[:-1][found.keys], lengths)]
        order = found.order[found.order_starts[:-1].repeat(lengths) + places]
        classes = np.array(numbers, np.int32)[found.keys]
        return Classification(classes, lengths.astype(np.int32), order)

    def _match(self, shape: Shape, invariant: int) -> tuple[int, Array]:
        certificate, order = canonical(shape)
        for number in self._candidates[invariant]:
            kept_certificate, kept_order = self.canonical(number)
            if kept_certificate == certificate:
                sources, targets = shape.restricted(order[kept_order.argsort()], self.settings)
                return number, np.concatenate([sources, len(sources) + targets])
        return _NO_MATCH


_NO_MATCH = UNSEEN, np.empty(0, np.int64)
