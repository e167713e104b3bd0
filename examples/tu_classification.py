"""Cross-validate a natural graph network beside a GIN on a TU data set, such as MUTAG or NCI1.

Both have three layers, a sum readout of each, and the same folds, optimiser and schedule. Accuracy
is that after the last epoch, so nothing is chosen on the test folds.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from sklearn.model_selection import StratifiedKFold
from torch import Tensor, nn
from torch_geometric.data import Batch, InMemoryDataset
from torch_geometric.io import read_tu_data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINConv, global_add_pool

import kernelgen

LAYERS = 3
WIDTH = 32


class NaturalNetwork(nn.Module):
    """Lifts node features to `neighbours` features, and convolves those."""

    def __init__(self, package: ModuleType, features: int, classes: int) -> None:
        super().__init__()
        self.package = package
        later = (package.Conv(WIDTH, WIDTH, bias=False) for _ in range(LAYERS - 1))
        self.layers = nn.ModuleList([package.Lift(features, WIDTH, bias=False), *later])
        self.norms = nn.ModuleList(nn.BatchNorm1d(WIDTH) for _ in range(LAYERS))
        self.head = head(classes)

    def forward(self, data: Any) -> Any:
        """Return the scores of a Batch."""
        graph, x, readouts = self.package.prepare(data), data.x, []
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = norm(layer(x, graph)).relu()
            readouts.append(self.package.pool_graphs(x, graph))
        return self.head(torch.cat(readouts, 1))


class Gin(nn.Module):
    """The graph isomorphism network of Xu et al. (2019)."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            GINConv(nn.Sequential(*block(inputs, WIDTH), *block(WIDTH, WIDTH)))
            for inputs in [features, *[WIDTH] * (LAYERS - 1)]
        )
        self.head = head(classes)

    def forward(self, data: Any) -> Any:
        """Return the scores of a Batch."""
        x, readouts = data.x, []
        for layer in self.layers:
            x = layer(x, data.edge_index)
            readouts.append(global_add_pool(x, data.batch, data.num_graphs))
        return self.head(torch.cat(readouts, 1))


def block(inputs: int, outputs: int) -> list[nn.Module]:
    """Return a linear layer with its norm and ReLU."""
    return [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]


def head(classes: int) -> nn.Module:
    """Return the classifier of both networks."""
    return nn.Sequential(*block(LAYERS * WIDTH, WIDTH), nn.Dropout(0.5), nn.Linear(WIDTH, classes))


def read_graphs(folder: Path) -> list[Any]:
    """Read a TU folder. Nodes without labels get a constant feature."""
    found = sorted(folder.rglob("*_A.txt"))
    if not found:
        raise SystemExit(f"{folder} holds no TU data set: found no NAME_A.txt.")
    dataset = InMemoryDataset()
    dataset.data, dataset.slices, _ = read_tu_data(str(found[0].parent), found[0].stem[:-2])
    graphs = list(dataset)
    for graph in graphs:
        graph.x = torch.ones(graph.num_nodes, 1) if graph.x is None else graph.x
    return graphs


def accuracy(model: nn.Module, train: list[Any], test: list[Any], options: Any) -> float:
    """Train a model, and return its accuracy on the test graphs."""
    size = min(options.batch, len(train))
    loader = DataLoader(train, size, shuffle=True, drop_last=True)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, options.epochs * len(loader))
    for _ in range(options.epochs):
        for data in loader:
            optimiser.zero_grad()
            F.cross_entropy(model(data.to(options.device)), data.y).backward()
            optimiser.step()
            schedule.step()
    data = Batch.from_data_list(test).to(options.device)
    with torch.no_grad():
        scores: Tensor = model.eval()(data)
    return float((scores.argmax(1) == data.y).float().mean())


def cross_validate(
    name: str, make: Callable[[], nn.Module], graphs: Sequence[Any], options: Any
) -> None:
    """Print the mean and the standard deviation over the folds."""
    labels = [int(graph.y) for graph in graphs]
    folds = StratifiedKFold(options.folds, shuffle=True, random_state=0).split(labels, labels)
    scores, start = [], time.perf_counter()
    for fold, parts in enumerate(folds):
        torch.manual_seed(fold)
        model = make().to(options.device)
        train, test = ([graphs[index] for index in part] for part in parts)
        scores.append(accuracy(model, train, test, options))
    print(
        f"{name}: accuracy {statistics.mean(scores):.1%} +- {statistics.stdev(scores):.1%}, "
        f"{sum(p.numel() for p in model.parameters()):,} weights, "
        f"{time.perf_counter() - start:.0f} s",
        flush=True,
    )


def main() -> None:
    """Build a package for the data set, and compare the two networks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME_A.txt and the files beside it")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    graphs = read_graphs(options.folder)
    layers = {
        "Lift": {"in": "trivial", "out": "neighbours"},
        "Conv": {"in": "neighbours", "out": "neighbours"},
    }
    # The classes come from all the graphs' edges, and from none of their labels.
    package = kernelgen.load({"domain": {"type": "graph", "graphs": graphs}, "layers": layers})
    sizes = graphs[0].num_features, 1 + max(int(graph.y) for graph in graphs)
    ready = [*map(package.Prepare(), graphs)]
    cross_validate("Natural", lambda: NaturalNetwork(package, *sizes), ready, options)
    cross_validate("GIN", lambda: Gin(*sizes), graphs, options)


if __name__ == "__main__":
    main()
