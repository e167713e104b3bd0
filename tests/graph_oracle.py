"""The definition of a natural graph layer, edge by edge, with networkx and dense kernels.

It takes only the classes' representatives from a package, and derives the rest as docs/graphs.md
describes it. Graphs are `nx.DiGraph`s on 0, 1, ..., with an optional "label" on nodes and edges.
"""

from collections import Counter
from itertools import product

import networkx as nx
import torch
from networkx.algorithms.isomorphism import DiGraphMatcher

END = ("source", "target", "centre")


def members(graph, node, hops):
    if hops is None:
        return sorted(graph)
    return sorted(
        nx.single_source_shortest_path_length(graph.to_undirected(as_view=True), node, hops)
    )


def messages(graph, hops):
    others = product(graph, graph) if hops is None else graph.edges
    return [(v, v) for v in graph] + [(p, q) for p, q in others if p != q]


def neighbourhood(graph, p, q, hops):
    near = nx.DiGraph(graph.subgraph(members(graph, p, hops) + members(graph, q, hops)))
    near.remove_edges_from(list(nx.selfloop_edges(near)))
    nx.set_node_attributes(near, {p: "centre"} if p == q else {p: "source", q: "target"}, "end")
    return near


def isomorphisms(a, b):
    matcher = DiGraphMatcher(a, b, dict.__eq__, dict.__eq__)
    return matcher.isomorphisms_iter() if len(a) == len(b) else iter(())


def representatives(catalogue):
    settings = catalogue.settings
    for kept in catalogue.classes:
        graph = nx.DiGraph()
        for node, (role, label) in enumerate(zip(*kept.shape[:2], strict=True)):
            graph.add_node(node, **({"end": END[role]} if role < 3 else {}))
            if settings.node_labels:
                graph.nodes[node]["label"] = settings.node_labels.names[label]
        for i, j, link in kept.shape.links.tolist():
            for edge, code in (((i, j), link % 1024), ((j, i), link // 1024)):
                if code:
                    labels = settings.edge_labels
                    graph.add_edge(*edge, **({"label": labels.names[code - 2]} if labels else {}))
        yield graph


def ends(near):
    found = {end: node for node, end in near.nodes(data="end")}
    return (found["centre"],) * 2 if "centre" in found else (found["source"], found["target"])


def entries(graph, p, q, hops, features):
    """List the (target's member, source's member) of a kernel, row by row."""
    sides = [
        members(graph, end, hops) if feature == "neighbours" else [end]
        for end, feature in zip((q, p), features[::-1], strict=True)
    ]
    return list(product(*sides))


def orbits(near, hops, features):
    """Number the orbits of entries under all automorphisms, by their first entries."""
    group, numbers = list(isomorphisms(near, near)), {}
    for a, b in entries(near, *ends(near), hops, features):
        if (a, b) not in numbers:
            numbers |= dict.fromkeys(((g[a], g[b]) for g in group), len(set(numbers.values())))
    return numbers


class Shared:
    """The shared kernel: names for what each entry sums, and their order."""

    def __init__(self, settings, features):
        self.hops, self.directed = settings.hops, settings.directed
        self.reach = reach = 1 if self.hops is None else self.hops
        labels = settings.edge_labels.names if settings.edge_labels else [None]
        self.labels = list(labels) if len(labels) > 1 or self.hops is None else []
        directions = ["out", "in", "both"] if self.directed else ["both"]
        relations = [(1, d) for d in directions if reach] + [(d, None) for d in range(2, reach + 1)]
        relations.append((reach + 1, None))

        def within(relation):
            return self.hops is None or relation[0] <= reach

        own = [("node", r, r) for r in relations if within(r)]
        pairs = [("edge", s, t) for s in relations for t in relations if abs(s[0] - t[0]) <= 1]
        zero, one = (0, None), (1, None)
        roles = [("edge", zero, one), ("edge", one, zero), ("node", zero, zero), *own, *pairs]
        names = []
        for label, a, b in product(["any", *self.labels], roles, roles):
            on_sides = [
                within(relation) if feature == "neighbours" else relation == zero
                for relation, feature in zip((b[1], a[2]), features, strict=True)
            ]
            if a[0] != b[0] or not all(on_sides) or (label != "any" and a[0] == "node"):
                continue
            parts = ["block"]
            if zero not in a + b:
                parts += ["diagonal"] * (a == b)
                if all(abs(i[0] - j[0]) <= 1 for i, j in zip(a[1:], b[1:], strict=True)):
                    parts += ["from b", "to b"][: 1 + self.directed]
            names += [(label, a, b, part) for part in parts]
        self.numbers = (
            {name: number for number, name in enumerate(names)} if settings.shared else {}
        )

    def role(self, graph, p, q, member):
        if member in (p, q):
            relations = [(int(member != end), None) for end in (p, q)]
        else:
            relations = [self.relation(graph, end, member) for end in (p, q)]
        return "node" if p == q else "edge", *relations

    def relation(self, graph, end, member):
        distances = nx.single_source_shortest_path_length(
            graph.to_undirected(as_view=True), end, self.reach
        )
        distance = distances.get(member, self.reach + 1)
        ways = graph.has_edge(end, member) + 2 * graph.has_edge(member, end)
        return distance, [None, "out", "in", "both"][ways] if distance == 1 else None

    def weights(self, graph, p, q, a, b):
        labels = ["any"]
        if p != q and graph.has_edge(p, q):
            labels.append(graph.edges[p, q].get("label"))
        applies = {
            "block": True,
            "diagonal": a == b,
            "from b": a != b and graph.has_edge(b, a),
            "to b": a != b and graph.has_edge(a, b),
        }
        roles = self.role(graph, p, q, a), self.role(graph, p, q, b)
        names = [(label, *roles, part) for label in labels for part in applies if applies[part]]
        return [self.numbers[name] for name in names if name in self.numbers]


def terms(catalogue, graph, features):
    """Return the number of weights, and rows (weight, target row, source row, p, q)."""
    hops, shared = catalogue.settings.hops, Shared(catalogue.settings, features)
    kept, count = [], 0
    for near in representatives(catalogue):
        numbers = orbits(near, hops, features)
        kept.append((near, {entry: count + number for entry, number in numbers.items()}))
        count += len(set(numbers.values()))
    pairs = [(v, member) for v in sorted(graph) for member in members(graph, v, hops)]
    rows = {
        "trivial": {(v, v): v for v in graph},
        "neighbours": {pair: row for row, pair in enumerate(pairs)},
    }
    found = []
    for p, q in messages(graph, hops):
        near = neighbourhood(graph, p, q, hops)
        own = [
            {(a, b): numbers[g[a], g[b]] for a, b in entries(graph, p, q, hops, features)}
            for other, numbers in kept
            if (g := next(isomorphisms(near, other), None))
        ]
        assert len(own) <= 1
        for a, b in entries(graph, p, q, hops, features):
            weights = [count + w for w in shared.weights(graph, p, q, a, b)] + [
                o[a, b] for o in own
            ]
            found += [(w, rows[features[1]][q, a], rows[features[0]][p, b], p, q) for w in weights]
    return count + len(shared.numbers), found, len(rows[features[1]])


def layer(module, graph):
    """Return the layer as a function of (inputs, weight, bias, {edge: its weight})."""
    tables = [
        [terms(module.package.catalogue, graph, (source, target)) for source in module.source]
        for target in module.target
    ]
    hops = module.package.catalogue.settings.hops
    degrees = Counter(q for p, q in messages(graph, hops) if p != q)

    def factor(p, q, edge_weights, like):
        value = edge_weights[p, q] if edge_weights and p != q else like.new_ones(())
        value = value / degrees[q] if module.aggregation == "mean" and p != q else value
        return value.expand(module.out_fields)

    def apply(inputs, weight, bias, edge_weights):
        outputs, first = [], 0
        factors = {edge: factor(*edge, edge_weights, weight) for edge in messages(graph, hops)}
        for shift, row in zip(bias, tables, strict=True):
            y = shift.expand(row[0][2], -1)
            for x, (count, found, _) in zip(inputs, row, strict=True):
                weights, targets, sources = torch.tensor([term[:3] for term in found]).T
                products = torch.einsum("ti,tio->to", x[sources], weight[first + weights])
                y = y.index_add(0, targets, products * torch.stack([factors[t[3:]] for t in found]))
                first += count
            outputs.append(y)
        assert first == len(weight)
        return outputs

    return apply
