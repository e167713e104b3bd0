"""Fit energies and forces from extxyz files, with e3nn's convolution and with ours.

The model follows NequIP. Both start as the same function and see the same batches, and the rest of
the model is e3nn's in both. They drift apart, since Adam's steps depend on the weights' basis.
Errors are those after the last epoch, and times include compiling.
"""

import argparse
import copy
import time
from collections.abc import Sequence
from typing import Any

import ase.io
import torch
import torch.nn.functional as F
from ase.neighborlist import neighbor_list
from e3nn import o3
from rich.progress import track
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from .training import package

CUTOFF = 4.0
BASIS, HIDDEN = 8, 32
BATCH = 10


class TensorProductConv(nn.Module):
    """A convolution as it is written in e3nn, with every path. It is called as our layers are."""

    def __init__(self, source: Any, target: Any, radial_features: int, mode: str = "uvu") -> None:
        super().__init__()
        filters = o3.Irreps.spherical_harmonics(source.lmax + target.lmax)
        paths = [
            (i, f, j, mode, True)
            for i, (_, a) in enumerate(source)
            for f, (_, b) in enumerate(filters)
            for j, (_, c) in enumerate(target)
            if c in a * b
        ]
        self.harmonics = o3.SphericalHarmonics(filters, normalize=True, normalization="component")
        self.product = o3.TensorProduct(source, filters, target, paths, shared_weights=False)
        shape = radial_features, self.product.weight_numel
        self.weight = nn.Parameter(torch.randn(shape) / radial_features**0.5)

    def forward(self, x: Tensor, edge_index: Tensor, vectors: Tensor, radial: Tensor) -> Tensor:
        """Sum the messages at their targets."""
        rows = x.index_select(0, edge_index[0])
        messages = self.product(rows, self.harmonics(vectors), radial @ self.weight)
        return x.new_zeros(len(x), messages.shape[1]).index_add(0, edge_index[1], messages)


class Block(nn.Module):
    """A convolution, a mix of the fields, and a gate for each field from the scalars."""

    def __init__(self, source: Any, target: Any, width: int) -> None:
        super().__init__()
        self.radial = nn.Sequential(nn.Linear(BASIS, HIDDEN), nn.SiLU())
        self.conv: nn.Module = TensorProductConv(source, target, HIDDEN)
        self.mix, self.skip = o3.Linear(target, target), o3.Linear(source, target)
        self.gates = nn.Linear(width, target.num_irreps)
        self.fields = torch.tensor([ir.dim for n, ir in target for _ in range(n)])

    def forward(self, x: Tensor, edges: Sequence[Any], basis: Tensor, envelope: Tensor) -> Any:
        """`edges` is (edge_index, vectors), or what `prepare` made of them."""
        x = self.skip(x) + self.mix(self.conv(x, *edges, self.radial(basis) * envelope))
        gates = self.gates(x[:, : self.gates.in_features]).sigmoid()
        return x * 2 * gates.repeat_interleave(self.fields, 1)


class ForceField(nn.Module):
    """Sums an energy for each atom."""

    def __init__(self, width: int) -> None:
        super().__init__()
        scalars, hidden = (o3.Irreps(f"{width}x0e{s}") for s in ("", f"+{width}x1o+{width}x2e"))
        ends = (scalars, hidden), (hidden, hidden), (hidden, scalars)
        self.embed, self.readout = nn.Embedding(119, width), nn.Linear(width, 1)
        self.blocks = nn.ModuleList(Block(*pair, width) for pair in ends)
        self.prepare: Any = None

    def converted(self, backend: str) -> "ForceField":
        """Return the same function with our convolutions."""
        atoms = package("atoms")
        twin: Any = copy.deepcopy(self)
        for block, layer in zip(twin.blocks, (atoms.Lift, atoms.Conv, atoms.Head), strict=True):
            old = block.conv
            block.conv = atoms.from_e3nn(
                layer, old.product, old.harmonics, old.weight, backend=backend
            )
        twin.prepare = atoms.prepare
        return twin  # type: ignore[no-any-return]

    def forward(self, data: Any) -> tuple[Tensor, Tensor]:
        """Return the energies and the forces of a Batch."""
        positions, (sources, targets) = data.pos.detach().requires_grad_(), data.edge_index
        vectors = positions[sources] - positions[targets] + data.shifts
        lengths = vectors.norm(dim=1, keepdim=True) / CUTOFF
        basis = (lengths * torch.pi * torch.arange(1, BASIS + 1)).sin() / lengths
        envelope = (1 - lengths**2) ** 2
        edges = (data.edge_index, vectors)
        x, prepared = self.embed(data.z), [self.prepare(*edges)] if self.prepare else edges
        for block in self.blocks:
            x = block(x, prepared, basis / 2, envelope)
        energies = x.new_zeros(data.num_graphs).index_add(0, data.batch, self.readout(x)[:, 0])
        return energies, -torch.autograd.grad(
            energies.sum(), positions, create_graph=self.training
        )[0]


def read(path: str) -> list[Any]:
    """Read structures, which may be periodic, and find their edges."""
    found = []
    for atoms in ase.io.read(path, ":"):
        energy, forces = atoms.get_potential_energy(), atoms.get_forces()
        if not atoms.pbc.any():
            atoms.center(vacuum=1)  # the search is slow in a large empty cell
        targets, sources, images = map(torch.tensor, neighbor_list("ijS", atoms, CUTOFF))
        found.append(
            Data(
                z=torch.tensor(atoms.numbers),
                pos=torch.tensor(atoms.positions).float(),
                edge_index=torch.stack([sources, targets]),
                shifts=images.float() @ torch.tensor(atoms.cell.array).float(),
                energy=torch.tensor([energy], dtype=torch.float64),
                forces=torch.tensor(forces).float(),
            )
        )
    return found


def subtract_atoms(train: Sequence[Any], test: Sequence[Any]) -> None:
    """Fit an energy to each element, and keep the rest: float32 cannot hold total energies."""
    counts = torch.stack([F.one_hot(each.z, 119).sum(0) for each in (*train, *test)]).double()
    references = counts[: len(train)].pinverse() @ torch.cat([each.energy for each in train])
    for each, reference in zip((*train, *test), counts @ references, strict=True):
        each.energy = (each.energy - reference).float()


def fit(name: str, model: nn.Module, train: Any, test: Any, epochs: int, seed: int) -> None:
    """Train a model, and print its errors and its time."""
    order = torch.Generator().manual_seed(seed)
    loader = DataLoader(train, BATCH, shuffle=True, generator=order)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, epochs * len(loader) + 1)
    start = time.perf_counter()
    for _ in track(range(epochs), name, transient=True):
        for data in loader:
            energies, forces = model(data)
            optimiser.zero_grad()
            (F.mse_loss(forces, data.forces) + 0.2 * F.mse_loss(energies, data.energy)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
    seconds, misses = time.perf_counter() - start, []
    for data in DataLoader(test, 5 * BATCH):
        energies, forces = model.eval()(data)
        misses.append((energies.detach() - data.energy, forces - data.forces))
    energy, force = (1000 * torch.cat(each).abs().mean() for each in zip(*misses, strict=True))
    print(f"{name:9}  test MAE {energy:.1f} meV, {force:.1f} meV/A; trained in {seconds:.0f} s")


def main() -> None:
    """Train both models."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="an extxyz file with energies in eV and forces in eV/A")
    parser.add_argument("test")
    parser.add_argument("--width", type=int, default=32, help="fields of each degree")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="auto", choices=["auto", "numba", "torch"])
    options = parser.parse_args()
    if min(options.width, options.epochs) < 1:
        parser.error("--width and --epochs must be positive")
    try:
        train, test = read(options.train), read(options.test)
    except (OSError, RuntimeError, ase.io.formats.UnknownFileTypeError) as error:
        parser.error(f"expected two extxyz files with energies and forces: {error}")
    subtract_atoms(train, test)
    torch.manual_seed(options.seed)
    theirs = ForceField(options.width)
    for name, model in (("kernelgen", theirs.converted(options.backend)), ("e3nn", theirs)):
        fit(name, model, train, test, options.epochs, options.seed)


if __name__ == "__main__":
    main()
