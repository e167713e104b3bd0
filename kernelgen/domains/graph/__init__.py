"""Graphs: a class is a type of neighbourhood that occurs in the spec's graphs."""

from itertools import islice

import numpy as np

from ...runtime.graph.arrays import Array
from ...runtime.graph.inputs import label_name
from ...runtime.graph.plan import FEATURES
from ...runtime.graph.settings import Labels, Settings
from ...spec import Spec, Value
from ..features import summand_names
from ..model import GraphLayer, GraphModel
from .census import take_census
from .sources import Graphs, read_graphs

MAX_HOPS = 8
MAX_SUMMANDS = 8
MAX_EDGE_LABELS = 256
DEFAULT_WEIGHTS = 4096

_KINDS = ("node", "edge")
_OPTIONS = ("hops", "labels", "directed", "max_weights", "unseen")


def describe(spec: Spec) -> GraphModel:
    """Read a graph spec and its graphs, and classify their neighbourhoods."""
    spec.refuse_features()
    keys = spec.domain.keys({"type": "graph", "graphs": "data/MUTAG"}, _OPTIONS)
    hops = _count(keys.get("hops"), 1, MAX_HOPS)
    max_weights = _count(keys.get("max_weights"), DEFAULT_WEIGHTS, 10**9 - 1)
    directed = "directed" in keys and keys["directed"].boolean()
    shared = "unseen" not in keys or keys["unseen"].choice("value", ("shared", "error")) == "shared"
    layers = []
    for layer in spec.layers:
        ends = layer.settings.keys({"in": "neighbours", "out": "neighbours"})
        layers.append(
            GraphLayer(layer.name, layer.key, _feature(ends["in"]), _feature(ends["out"]))
        )

    wants = _wanted_labels(keys.get("labels"))
    try:
        graphs = read_graphs(keys["graphs"], wants, directed)
        settings = Settings(hops, directed, shared, *_labels(keys.get("labels"), wants, graphs))
        census = take_census(graphs.edges, settings)
    except (ValueError, IndexError, MemoryError) as error:
        keys["graphs"].fail(str(error))
    return GraphModel(
        spec.name, spec.domain, settings, max_weights, graphs.edges, census, tuple(layers)
    )


def _count(value: Value | None, default: int, most: int) -> int | None:
    """Read a whole number, or `all` as None."""
    if value is None:
        return default
    return None if value.is_word("all") else value.integer(0, most, ", or 'all'")


def _feature(value: Value) -> tuple[str, ...]:
    names = summand_names(value, (*FEATURES, "neighbors"))
    summands = tuple(FEATURES[name != "trivial"] for name in islice(names, MAX_SUMMANDS + 1))
    if len(summands) > MAX_SUMMANDS:
        value.fail(f"the sum has over {MAX_SUMMANDS} features, which is the limit.")
    return summands


def _wanted_labels(value: Value | None) -> tuple[bool, bool]:
    if value is None:
        return False, False
    word = value.choice("value", ("true", "false", "nodes", "edges", "yes", "no"))
    return word in ("true", "yes", "nodes"), word in ("true", "yes", "edges")


def _labels(
    value: Value | None, wants: tuple[bool, bool], graphs: Graphs
) -> tuple[Labels | None, Labels | None]:
    found = graphs.edges.node_labels, graphs.edges.edge_labels
    nodes, edges = (
        _known(labels, first) if wanted and labels is not None and len(labels) else None
        for labels, first, wanted in zip(found, graphs.first_labels, wants, strict=True)
    )
    if value is not None and any(wants) and not (nodes or edges):
        kinds = " or ".join(kind for kind, wanted in zip(_KINDS, wants, strict=True) if wanted)
        value.fail(f"the graphs have no {kinds} labels. Give them some, or use 'labels: false'.")
    if value is not None and edges and len(edges.names) > MAX_EDGE_LABELS:
        value.fail(
            f"the edges have {len(edges.names):,} different labels, over the limit of "
            f"{MAX_EDGE_LABELS}. Use 'labels: nodes', and pass measurements as edge_weight."
        )
    return nodes, edges


def _known(labels: Array, first: int) -> Labels:
    """Sort the labels, whole numbers by their value, so that the order of the graphs is lost."""
    names = {label_name(label) for label in np.unique(labels).tolist()}
    return Labels(tuple(sorted(names, key=lambda name: (len(name), name))), first)
