"""A groupoid that the spec writes out: classes of nodes and edges, and their automorphisms."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...algebra.exact import images
from ...algebra.groupoids import EdgeClass, Feature, Groupoid, Star
from ...algebra.groups import FiniteGroup
from ...spec import Spec, Value
from ..model import Layer, Model
from ..stencils import MAX_KERNEL_ENTRIES
from .classes import Automorphisms, Node, by_class, read_classes, read_nodes

MAX_KERNELS = 1024
MAX_ELEMENTS_PLANNED = 2**15
MAX_TRANSPORT_ENTRIES = 2**24


@dataclass(frozen=True, eq=False)
class GroupoidModel(Model):
    """Its layers have every class, and an empty star, since edges come with the data."""

    nodes: Mapping[str, Node] = field(kw_only=True)
    classes: Mapping[EdgeClass, Automorphisms] = field(kw_only=True)


def describe(spec: Spec) -> GroupoidModel:
    """Read a groupoid spec."""
    keys = spec.domain.keys({"type": "groupoid", "nodes": "{site: {group: D4}}"}, ["edges"])
    nodes = read_nodes(keys["nodes"], spec.features)
    classes = read_classes(keys.get("edges"), nodes)
    star = Star(next(iter(classes)).target, (), FiniteGroup((), 1), (), ())
    groupoid = Groupoid(tuple(classes), star)
    layers = []
    kernels: list[tuple[int, int]] = []
    for layer in spec.layers:
        settings = layer.settings.keys({"in": "regular", "out": "regular"})
        source, target = _feature(settings["in"], nodes), _feature(settings["out"], nodes)
        sizes = [source.at(c.source).dimension * target.at(c.target).dimension for c in classes]
        if not any(sizes):
            layer.key.fail(
                f"{layer.name} has no possible weights: no class of edges leads from "
                f"{source.name} to {target.name}. Add one, or give both sides a class in common."
            )
        kernels += [(size, c.order) for size, c in zip(sizes, classes, strict=True) if size]
        _check_sizes(layer.key, kernels)
        layers.append(Layer(layer.name, layer.key, groupoid, source, target, ()))
    groups = ", ".join(f"{node.group.name} at {name}" for name, node in nodes.items())
    return GroupoidModel(spec.name, "groupoid", groups, tuple(layers), nodes=nodes, classes=classes)


def _feature(value: Value, nodes: Mapping[str, Node]) -> Feature:
    """Read one feature for all classes, or a mapping in which those that carry none are absent."""
    if value.is_mapping():
        given = by_class(value, list(nodes))
    else:  # so that a message says which class lacks the feature
        given = {name: Value(value.node, value.file, f"{value.path} at {name}") for name in nodes}
    if not given:
        value.fail(f"found no feature. Add, say, '{next(iter(nodes))}: regular'.")
    parts = {n: node.features.summands(given[n]) for n, node in nodes.items() if n in given}
    for name, summands in parts.items():
        group = nodes[name].group
        mixing = [
            part.dimension
            for part in set(summands)
            if not all(images(part.matrix(g)) for g in group.generators)
        ]
        if len(group) * sum(size**2 for size in mixing) > MAX_TRANSPORT_ENTRIES:
            given[name].fail(
                f"the feature's matrices for {len(group)} elements have over "
                f"{MAX_TRANSPORT_ENTRIES:,} entries, which is the limit for all but permutations."
            )
    sums = {name: " + ".join(part.name for part in summands) for name, summands in parts.items()}
    title = "{" + ", ".join(f"{name}: {text}" for name, text in sums.items()) + "}"
    if len(sums) == len(nodes) and len(set(sums.values())) == 1:
        title = next(iter(sums.values()))
    return Feature(title, {node.kind: tuple(parts.get(name, ())) for name, node in nodes.items()})


def _check_sizes(layer: Value, kernels: list[tuple[int, int]]) -> None:
    entries, elements = map(sum, zip(*kernels, strict=True))
    for count, most, what in (
        (len(kernels), MAX_KERNELS, "kernels (one for each layer and class)"),
        (entries, MAX_KERNEL_ENTRIES, "entries in its kernels (in x out components)"),
        (elements, MAX_ELEMENTS_PLANNED, "automorphisms, summed over its kernels"),
    ):
        if count > most:
            layer.fail(
                f"with {layer.text()}, the spec has {count:,} {what}, over the limit of {most:,}. "
                "Use shorter sums, or split the spec."
            )
