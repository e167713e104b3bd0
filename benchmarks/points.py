"""Time layers of points beside e3nn. Exits with 1 if a target is missed.

Both compute one function of x, the edge vectors and the radial features: harmonics or frames, the
last radial layer, the product and the sum. An energy step finds the gradients of x, the radial
features and the weights. A force step trains on the energy's gradient by the vectors too.
"""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import e3nn
import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

import kernelgen
from examples.force_field import TensorProductConv
from kernelgen.trials.measuring import Step, hardware, race, relative_error

from .layers import Results, Row, peak_bytes

TARGETS = {2: 5.0, 3: 10.0}
MEMORY_TARGET = 0.2
GPU_TARGET = 10.0
CUEQUIVARIANCE_TARGET = 2.0
RADIAL_FEATURES = 32
FIELDS = {"none": 32, "full": 8}
"""By mixing. With full mixing e3nn holds a matrix of the fields for each edge and path."""

Edges = Callable[[], tuple[Tensor, Tensor]]
Peers = Mapping[str, tuple[Callable[[Any], nn.Module], float]]
"""How to make each peer from e3nn's convolution, and the least speed-up over it."""


def molecules(count: int, atoms: int = 9) -> tuple[Tensor, Tensor]:
    """Return the edges and the positions of small molecules, in which all atoms are neighbours."""
    pairs = (1 - torch.eye(atoms)).nonzero().T.flip(0)
    return torch.cat([pairs + atoms * n for n in range(count)], 1), torch.randn(count * atoms, 3)


def cloud(nodes: int, neighbours: int = 16) -> tuple[Tensor, Tensor]:
    """Return the same for random points and their nearest neighbours."""
    positions = torch.rand(nodes, 3) * nodes ** (1 / 3)
    nearest = torch.cdist(positions, positions).topk(neighbours + 1, largest=False).indices[:, 1:]
    targets = torch.arange(nodes).repeat_interleave(neighbours)
    return torch.stack([nearest.flatten(), targets]), positions


class Case(NamedTuple):
    """A layer from 0e + 1o + ... to the same, and its edges."""

    name: str
    edges: Edges
    degree: int
    mixing: str
    fields: int


def convolutions(case: Case, like: Tensor) -> tuple[Any, Any]:
    """Return e3nn's convolution, and ours with its weights."""
    irreps = e3nn.o3.Irreps([(case.fields, (n, (-1) ** n)) for n in range(case.degree + 1)])
    mode = "uvw" if case.mixing == "full" else "uvu"
    theirs = TensorProductConv(irreps, irreps, RADIAL_FEATURES, mode).to(like)
    feature = " + ".join(str(irrep) for _, irrep in irreps)
    layers = {"Conv": {"in": feature, "out": feature}}
    package = kernelgen.load({"name": "ladder", "domain": {"type": "points"}, "layers": layers})
    return theirs, package.from_e3nn(package.Conv, theirs.product, theirs.harmonics, theirs.weight)


def step_of(module: nn.Module, inputs: list[Tensor], forces: bool, compiled: bool = False) -> Step:
    """Return a training step. torch.compile has no second derivatives, so it gets a traced step."""
    x, edge_index, vectors, radial = inputs

    def gradients(x: Tensor, vectors: Tensor, radial: Tensor, weight: Tensor) -> Any:
        x, radial, weight = (t.detach().requires_grad_() for t in (x, radial, weight))
        vectors = vectors.detach().requires_grad_(forces)
        y = torch.func.functional_call(module, {"weight": weight}, (x, edge_index, vectors, radial))
        loss = y.square().mean()
        if forces:
            loss = loss + torch.autograd.grad(loss, vectors, create_graph=True)[0].square().sum()
        return torch.autograd.grad(loss, [x, radial, weight])

    operands = x, vectors, radial, module.get_parameter("weight").detach()
    run = torch.compile(make_fx(gradients)(*operands), dynamic=False) if compiled else gradients
    return lambda: run(*operands)


def against_e3nn(
    cases: Iterable[Case],
    targets: Mapping[int, float],
    like: Tensor,
    compiled: bool = False,
    peers: Peers | None = None,
) -> Iterator[Row]:
    """Give the speed-ups, and our peak memory as a share of e3nn's."""
    e3nn.set_optimization_defaults(jit_mode="eager")  # as fast as TorchScript, and it compiles
    for case in cases:
        torch.manual_seed(0)
        theirs, ours = convolutions(case, like)
        edge_index, positions = case.edges()
        x = torch.randn(len(positions), ours.in_type.size).to(like)
        vectors = (positions[edge_index[0]] - positions[edge_index[1]]).to(like)
        radial = torch.randn(len(vectors), RADIAL_FEATURES).to(like)
        inputs = [x, edge_index.to(like.device), vectors, radial]
        for forces in (False, True):
            steps = {"ours": step_of(ours, inputs, forces), "e3nn": step_of(theirs, inputs, forces)}
            wanted = {"e3nn": targets[case.degree]}
            if compiled:
                torch.compiler.reset()
                steps["compiled e3nn"] = step_of(theirs, inputs, forces, compiled=True)
            for name, (make, least) in (peers or {}).items():
                steps[name], wanted[name] = step_of(make(theirs), inputs, forces), least
            slopes = {name: step()[1] for name, step in steps.items()}  # type: ignore[index]
            error = max(relative_error(found, slopes["e3nn"]) for found in slopes.values())
            times = race(steps, like.device, 0.5 if like.is_cpu else 0.2)
            mine = times.pop("ours")
            memory = peak_bytes(steps["ours"], x) / peak_bytes(steps["e3nn"], x)
            is_fast = all(times[name] >= least * mine for name, least in wanted.items())
            yield {
                "input": f"{case.name}, {len(vectors):,} edges",
                "lmax": case.degree,
                "mixing": f"{case.mixing}, {case.fields} fields",
                "step": "force" if forces else "energy",
                "step ms": mine * 1e3,
                **{name: seconds / mine for name, seconds in times.items()},
                "target": targets[case.degree],
                "memory": memory,
                "error": f"{error:.0e}",
                "met": is_fast and (memory <= MEMORY_TARGET or not like.is_cpu),
            }


def on_a_gpu(degree: int, mixing: str, batch: int, like: Tensor) -> Iterator[Row]:
    """Compare with e3nn, and with cuEquivariance where it is installed and has a fused kernel."""
    peers: Peers = {}
    if mixing == "none" and find_spec("cuequivariance_torch"):
        from .cuequivariance_peer import Fused

        peers = {"cuEquivariance": (Fused, CUEQUIVARIANCE_TARGET)}
    inputs = {"molecules": partial(molecules, batch), "cloud": partial(cloud, 32 * batch)}
    cases = [Case(*each, degree, mixing, 2 * FIELDS[mixing]) for each in inputs.items()]
    yield from against_e3nn(cases, {degree: GPU_TARGET}, like, peers=peers)


def main() -> None:
    """Run every measurement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("benchmarks/points.json"))
    parser.add_argument("--lmax", type=int, nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--mixing", nargs="+", choices=FIELDS, default=FIELDS)
    parser.add_argument("--fields", type=int, help=f"by default {FIELDS}")
    parser.add_argument("--molecules", type=int, default=16, help="the size of the batch")
    parser.add_argument("--points", type=int, default=512, help="the size of the cloud")
    parser.add_argument("--compiled", action="store_true", help="add torch.compile, which is slow")
    options = parser.parse_args()
    like = torch.empty(0)
    results = Results(options.json, hardware(like.device))
    inputs: dict[str, Edges] = {
        "molecules": lambda: molecules(options.molecules),
        "cloud": lambda: cloud(options.points),
    }
    cases = [
        Case(name, edges, degree, mixing, options.fields or FIELDS[mixing])
        for (name, edges), degree, mixing in product(inputs.items(), options.lmax, options.mixing)
    ]
    results.add("Against e3nn", against_e3nn(cases, TARGETS, like, options.compiled))
    sys.exit(not results.all_met)


if __name__ == "__main__":
    main()
