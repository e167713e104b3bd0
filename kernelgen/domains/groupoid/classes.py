"""Read the classes of nodes and edges, with their automorphisms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

from ...algebra.exact import Matrix, block_diagonal
from ...algebra.groupoids import EdgeClass, Isomorphism, NodeClass
from ...algebra.groups import FiniteGroup
from ...algebra.representations import Representation, remembered
from ...spec import Value
from ...spec.document import identifier
from ..features import Features
from ..numbers import Numbers
from ..own_features import OwnFeatures
from ..symmetries import (
    ANY_GROUP,
    MAX_GENERATORS,
    MAX_ORDER,
    Groups,
    Symmetry,
    check_work,
    declared,
)

MAX_NODE_CLASSES = 64
MAX_EDGE_CLASSES = 256
MAX_ELEMENTS = 2**13
"""Automorphisms of all the classes together."""

Pair = tuple[int, int]
"""An automorphism, as the places of its restrictions in the source's and the target's group."""


class Node(NamedTuple):
    """A class of nodes."""

    kind: NodeClass
    features: Features

    @property
    def group(self) -> FiniteGroup:
        """Its automorphisms."""
        return self.features.symmetry.group


@dataclass(frozen=True)
class Automorphisms:
    """The group of an edge: some `pairs` of elements of the groups at its `ends`."""

    ends: tuple[Node, Node]
    pairs: tuple[Pair, ...]
    generators: tuple[Pair, ...]

    @cached_property
    def symmetry(self) -> Symmetry:
        """The same group as one of matrices, which is all that a linear layer's plan needs."""
        whole = self.ends[self._sides[0]].features.symmetry
        if len(self._sides) == 1 and len(self.pairs) == len(whole.group):
            return whole
        size = self.matrix((0, 0)).shape[0]
        group = FiniteGroup([*map(self.matrix, self.generators)], size)
        return replace(whole, group=group, named=None)

    def matrix(self, pair: Pair) -> Matrix:
        """Return a pair's matrix in `symmetry`."""
        return block_diagonal(self.ends[side].group.elements[pair[side]] for side in self._sides)

    def pulled_back(self, part: Representation, side: int) -> Representation:
        """Let `symmetry` act on a summand at the source (0) or at the target (1)."""
        elements = self.ends[side].group.elements

        def matrix(element: int) -> Matrix:
            return part.matrix(elements[self._by_place[element][side]])

        whole = remembered(part.name, part.dimension, self.symmetry.group, matrix)
        return replace(whole, factors=tuple(self.pulled_back(f, side) for f in part.factors))

    @property
    def degree(self) -> int:
        """The edges of one orbit of the target's group."""
        return len(self.ends[1].group) // len({t for _, t in self.pairs})

    def spelled(self, g: Isomorphism) -> str:
        """Write an automorphism as its words at the source and at the target."""
        source, target = (
            end.group.spelled(end.group.word(end.group.index(element)))
            for end, element in zip(self.ends, g, strict=True)
        )
        return f"automorphism ({source}, {target})"

    @cached_property
    def _sides(self) -> tuple[int, ...]:
        """One end is enough if it tells the automorphisms apart."""
        alone = [(at,) for at in (1, 0) if len({p[at] for p in self.pairs}) == len(self.pairs)]
        return min(alone, key=lambda at: len(self.ends[at[0]].group), default=(0, 1))

    @cached_property
    def _by_place(self) -> dict[int, Pair]:
        return {self.symmetry.group.index(self.matrix(pair)): pair for pair in self.pairs}


def read_nodes(value: Value, features: Value | None) -> dict[str, Node]:
    """Read `nodes`, and the features that the spec defines for each class."""
    declarations = {
        name: declared(settings, settings.keys({}, ["group", "generators"]), ANY_GROUP, "D4")
        for name, settings in _by_name(value, "{site: {group: D4}}", MAX_NODE_CLASSES, []).items()
    }
    if not declarations:
        value.fail("found no classes. Add, say, 'site: {group: D4}'.")
    given = by_class(features, list(declarations)) if features else {}
    own = {n: OwnFeatures(given.get(n), list(d.generators)) for n, d in declarations.items()}
    numbers = Numbers(m for n in own for m in chain(declarations[n].matrices(), own[n].matrices()))
    nodes: dict[str, Node] = {}
    for name, declaration in declarations.items():
        symmetry = declaration.symmetry(numbers)
        _check_total(declaration.place, len(symmetry.group), [len(n.group) for n in nodes.values()])
        kind = NodeClass(name, symmetry.group.generators)
        nodes[name] = Node(kind, Features(symmetry, own[name].defined(symmetry)))
    return nodes


def read_classes(value: Value | None, nodes: Mapping[str, Node]) -> dict[EdgeClass, Automorphisms]:
    """Return each node's message to itself, and then the classes under `edges`."""
    classes: dict[EdgeClass, Automorphisms] = {}

    def add(name: str, kind: Literal["node", "edge"], found: Automorphisms) -> None:
        source, target = found.ends
        generators = tuple(
            Isomorphism(source.group.elements[s], target.group.elements[t])
            for s, t in found.generators
        )
        ends = source.kind, target.kind
        classes[EdgeClass(name, kind, *ends, generators, len(found.pairs), found.spelled)] = found

    for name, node in nodes.items():
        generators = tuple((g, g) for g in map(node.group.index, node.group.generators))
        pairs = tuple((g, g) for g in range(len(node.group)))
        add(name, "node", Automorphisms((node, node), pairs, generators))
    example = "{along: {source: site, target: site}}"
    edges = _by_name(value, example, MAX_EDGE_CLASSES, list(nodes)) if value else {}
    for name, settings in edges.items():
        first = next(iter(nodes))
        keys = settings.keys({"source": first, "target": first}, ["automorphisms"])
        source, target = (nodes[keys[end].choice("node class", nodes)] for end in _ENDS)
        found = _automorphisms(keys.get("automorphisms"), (source, target))
        _check_total(settings, len(found.pairs), [c.order for c in classes])
        add(name, "edge", found)
    return classes


def by_class(value: Value, names: Sequence[str]) -> dict[str, Value]:
    """Read a mapping from some of the node classes."""
    for key, _ in value.pairs(f"a mapping from node classes ({', '.join(names)})"):
        key.choice("node class", names)
    return value.keys({}, names)


_ENDS = "source", "target"


def _by_name(value: Value, example: str, most: int, taken: list[str]) -> dict[str, Value]:
    pairs = value.pairs(f"a mapping from names to classes, such as {example}")
    if len(pairs) > most:
        value.fail(f"found {len(pairs)} classes, over the limit of {most}.")
    found: dict[str, Value] = {}
    for key, settings in pairs:
        name = identifier(key)
        if name.casefold() in map(str.casefold, [*taken, *found]):
            key.fail(f"another class is already called {name}, in some letter case. Rename one.")
        found[name] = settings
    return found


def _check_total(place: Value, order: int, earlier: list[int]) -> None:
    if order + sum(earlier) > MAX_ELEMENTS:
        place.fail(f"the classes have over {MAX_ELEMENTS:,} automorphisms in all, the limit.")


def _automorphisms(value: Value | None, ends: tuple[Node, Node]) -> Automorphisms:
    """List the group that some pairs of words generate. Pairs that add nothing are dropped."""
    if value is None or (value.is_list() and not value.node.value):
        return Automorphisms(ends, ((0, 0),), ())
    if len(value.items()) > MAX_GENERATORS:
        value.fail(f"found {len(value.items())} generators, over the limit of {MAX_GENERATORS}.")
    pairs, seen = [(0, 0)], {(0, 0)}
    generators: list[Pair] = []
    for item in value.items():
        words = item.keys(dict.fromkeys(_ENDS, "1"))
        generator = _place(words["source"], ends[0]), _place(words["target"], ends[1])
        generators += [generator] * (generator not in seen)
        for s, t in pairs:  # which grows meanwhile
            for a, b in generators:
                pair = int(ends[0].group.table[a, s]), int(ends[1].group.table[b, t])
                if pair not in seen:
                    seen.add(pair)
                    pairs.append(pair)
            if len(pairs) > MAX_ORDER:
                item.fail(f"these generate over {MAX_ORDER:,} automorphisms, which is the limit.")
    found = Automorphisms(ends, tuple(sorted(pairs)), tuple(generators))
    check_work(value, len(pairs), [*map(found.matrix, generators)])
    return found


def _place(value: Value, node: Node) -> int:
    words_only = replace(node.features.symmetry, groups=Groups({}))
    return node.group.index(words_only.element(value, value.text("a product of generators")))
