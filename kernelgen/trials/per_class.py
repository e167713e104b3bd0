"""The baseline for graph layers: one dense product for each class, in plain torch."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ..domains import GraphModel
from ..domains.graph.census import take_census
from ..graph_pipeline import compile_graphs
from ..runtime.graph.arrays import Array, starts_of
from ..runtime.graph.inputs import EdgeList
from ..runtime.graph.terms import kernel_between


class Classes:
    """Every class in some graphs: its kernel's pattern, and its messages' rows at both ends."""

    def __init__(self, model: GraphModel, graphs: EdgeList, features: tuple[bool, bool]) -> None:
        census = take_census(graphs, model.settings)
        catalogue = compile_graphs(replace(model, census=census, max_weights=None)).catalogue
        graph = census.topology
        found = catalogue.classify(graph)
        self.patterns: list[Array] = []
        self.rows: tuple[list[Array], list[Array]] = [], []
        self.weights = 0
        self.heights = [len(graph.members if is_rows else graph.labels) for is_rows in features]
        firsts = starts_of(found.lengths)
        for number, kept in enumerate(catalogue.classes):
            kernel = kernel_between(kept, model.settings, features)
            self.patterns.append(kernel.pattern + self.weights)
            self.weights += kernel.dimension
            messages = np.flatnonzero(found.classes == number)[:, None]
            order = found.order[firsts[messages] + np.arange(sum(kept.pattern.shape))]
            places = np.split(order, [kept.pattern.shape[1]], 1)
            for side, ends in enumerate((graph.sources[messages], graph.targets[messages])):
                self.rows[side].append(graph.rows[ends] + places[side] if features[side] else ends)

    @property
    def entries(self) -> int:
        """The number of matrices in all the dense kernels."""
        return sum(pattern.size for pattern in self.patterns)


class PerClass(nn.Module):
    """Gathers once, multiplies each class's messages by its dense kernel, and scatters once."""

    pattern: Tensor
    sources: Tensor
    targets: Tensor

    def __init__(self, classes: Classes, in_fields: int, out_fields: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(classes.weights, in_fields, out_fields) / in_fields)
        self.bias = nn.Parameter(torch.zeros(out_fields))
        tables = classes.patterns, *classes.rows
        for name, parts in zip(("pattern", "sources", "targets"), tables, strict=True):
            whole = np.concatenate([part.ravel() for part in parts])
            self.register_buffer(name, torch.from_numpy(whole).long())
        self._shapes = [pattern.shape for pattern in classes.patterns]
        self._entries, self._rows = ([part.size for part in parts] for parts in tables[:2])
        self._height = classes.heights[1]

    def forward(self, x: Tensor) -> Tensor:
        """Map [rows, in_fields] to [rows', out_fields]."""
        _, inputs, outputs = self.weight.shape
        kernels = self.weight.index_select(0, self.pattern).split(self._entries)
        gathered = x.index_select(0, self.sources).split(self._rows)
        messages = []
        for (height, width), kernel, rows in zip(self._shapes, kernels, gathered, strict=True):
            dense = kernel.view(height, width * inputs, outputs).transpose(0, 1)
            product = rows.view(-1, width * inputs) @ dense.reshape(width * inputs, -1)
            messages.append(product.view(-1, outputs))
        return self.bias.expand(self._height, -1).index_add(0, self.targets, torch.cat(messages))
