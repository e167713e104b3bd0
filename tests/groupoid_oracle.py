"""A written groupoid's layer, edge by edge, from the docs alone and without kernelgen."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch

from . import oracle
from .lattices import turn
from .oracle import Generated, elements, representation

SKEW = np.array([[1, 2], [0, 1]])
MIRROR = [[1, 0], [0, -1]]


def _skewed(g):
    return SKEW @ g @ np.linalg.inv(SKEW)


GROUPS = {  # the spec's keys, the generators' names, and the oracle's group
    "C1": ({"group": "C1"}, "", Generated([np.eye(2)])),
    "C3": ({"group": "C3"}, "r", Generated([turn(3)])),
    "C4": ({"group": "C4"}, "r", Generated([turn(4)], own={"skew": _skewed})),
    "D4": ({"group": "D4"}, "rm", Generated([turn(4), MIRROR], own={"skew": _skewed})),
    "S3": ({"group": "S3"}, "ab", Generated([np.eye(3)[:, [1, 0, 2]], np.eye(3)[:, [1, 2, 0]]])),
    "flip": ({"generators": {"f": [[-1]]}}, "f", Generated([[[-1]]])),
}


class Written(NamedTuple):
    """`nodes` name GROUPS, `edges` are (source, target, pairs of words), and `layers` (in, out)."""

    nodes: dict
    edges: dict
    layers: dict

    def group(self, node):
        return GROUPS[self.nodes[node]][2]

    def spec(self):
        edges = {
            name: {"source": s, "target": t}
            | {"automorphisms": [{"source": a, "target": b} for a, b in pairs]}
            for name, (s, t, pairs) in self.edges.items()
        }
        nodes = {name: GROUPS[group][0] for name, group in self.nodes.items()}
        features = {
            name: {"skew": [_skewed(g).round().astype(int).tolist() for g in group.generators]}
            for name in nodes
            if (group := self.group(name)).own
        }
        return {
            "domain": {"type": "groupoid", "nodes": nodes, "edges": edges},
            "features": features,
            "layers": {name: {"in": a, "out": b} for name, (a, b) in self.layers.items()},
        }

    def matrix(self, node, word):
        _, letters, group = GROUPS[self.nodes[node]]
        factors = [group.generators[letters.index(x)] for x in word.split() if x != "1"]
        return reduce(np.matmul, factors, elements(group)[0])

    def automorphisms(self, name):
        """Return a class's ends, and every automorphism as two matrices."""
        if name in self.nodes:
            return name, name, [(g, g) for g in elements(self.group(name))]
        s, t, pairs = self.edges[name]
        both = [
            torch.block_diag(*map(torch.tensor, (self.matrix(s, a) * 1.0, self.matrix(t, b) * 1.0)))
            for a, b in [("1", "1"), *pairs]
        ]
        n = len(self.matrix(s, "1"))
        every = elements(Generated([g.numpy() for g in both]))
        return s, t, [(g[:n, :n], g[n:, n:]) for g in every]

    def rho(self, feature, node, g):
        group = self.group(node)
        return representation(group, feature[node], g.astype(elements(group)[0].dtype))

    def actions(self, layer, name):
        (s, t, pairs), (ins, outs) = self.automorphisms(name), self.layers[layer]
        if s not in ins or t not in outs:
            return []
        return [(self.rho(outs, t, b), np.linalg.inv(self.rho(ins, s, a))) for a, b in pairs]

    def dimensions(self, layer):
        """Count each class's kernels by the character formula."""
        actions = (self.actions(layer, name) for name in (*self.nodes, *self.edges))
        return [round(np.mean([a.trace() * b.trace() for a, b in each] or 0)) for each in actions]

    def apply(self, layer, x, weight, bias, counts, edges, at_source, at_target):
        """Take what `prepare` takes, with indices for elements."""
        (ins, outs), y, kernels, first = self.layers[layer], {}, {}, 0
        for name in (*self.nodes, *self.edges):
            actions = self.actions(layer, name)
            if actions and (rows := oracle._echelon(sum(np.kron(a.T, b) for a, b in actions))):
                basis = torch.tensor(np.array(rows)).view(len(rows), *map(len, actions[0]))
                own, first = weight[..., first : first + len(rows)], first + len(rows)
                kernels[name] = torch.einsum("oiw,wab->oaib", own, basis)
        assert first == weight.shape[2]

        def message(name, row, undo=None, turn=None):
            fields = row.view(weight.shape[1], -1)
            fields = fields if undo is None else fields @ torch.tensor(undo).inverse().T
            fields = torch.einsum("oaib,ib->oa", kernels[name], fields)
            return (fields if turn is None else fields @ torch.tensor(turn).T).flatten()

        first = 0
        for node in (node for node in self.nodes if node in outs):
            matrices = [self.rho(outs, node, g) for g in elements(self.group(node))]
            invariants = np.reshape(oracle._echelon(sum(matrices).T), (-1, len(matrices[0])))
            own = weight.new_zeros(len(weight), 0) if bias is None else bias
            own, first = own[:, first : first + len(invariants)], first + len(invariants)
            y[node] = [(own @ torch.tensor(invariants)).flatten()] * counts[node]
            for q in range(counts[node] * (node in kernels)):
                y[node][q] = y[node][q] + message(node, x[node][q])
        for name in (name for name in edges if name in kernels):
            s, t, _ = self.edges[name]
            for p, q, a, b in zip(*edges[name], at_source[name], at_target[name], strict=True):
                undo = self.rho(ins, s, elements(self.group(s))[a])
                turn = self.rho(outs, t, elements(self.group(t))[b])
                y[t][q] = y[t][q] + message(name, x[s][p], undo, turn)
        return {node: torch.stack(rows) + 0 * weight.sum() for node, rows in y.items()}

    def data(self, random, most=14):
        """Draw the arguments of `prepare`. Some classes have no edges, or no turns at an end."""
        counts = {node: int(random.integers(2, 6)) for node in self.nodes}
        edges, turns = {}, ({}, {})
        for name, (*ends, _) in self.edges.items():
            size = random.choice([0, 1, most, most, most])
            edges[name] = np.stack([random.integers(counts[end], size=size) for end in ends])
            for found, end in zip(turns, ends, strict=True):
                order = len(elements(self.group(end))) if random.random() < 0.8 else 1
                found[name] = random.integers(order, size=size)
        return counts, edges, *turns


def random_groupoid(seed):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    nodes = {f"n{i}": pick(list(GROUPS)) for i in range(random.integers(1, 4))}

    def word(node):
        letters = GROUPS[nodes[node]][1]
        return " ".join(pick(letters) for _ in range(random.integers(4) * bool(letters))) or "1"

    def feature(node):
        names = ["trivial", "regular", "vector", "pseudoscalar", "vector * vector"]
        names += ["skew"] * 2 * bool(GROUPS[nodes[node]][2].own)
        return " + ".join(pick(names) for _ in range(random.integers(1, 3)))

    edges = {}
    for i in range(3):
        s, t = pick(list(nodes)), pick(list(nodes))
        edges[f"e{i}"] = s, t, [(word(s), word(t)) for _ in range(random.integers(3))]
    ins, outs = ({n: feature(n) for n in nodes if random.random() < 0.85} for _ in range(2))
    return Written(nodes, edges, {"L": (ins | {"n0": "regular"}, {"n0": "vector"} | outs)})
