"""Learn where a mesh is painted with stripes and where with spots, beside an isotropic network.

Every painting is new and noisy, with a random border and random directions.
"""

import argparse
import time
from typing import Any

import torch
import torch.nn.functional as F
import trimesh
from torch import Tensor, nn

import kernelgen

WAVELENGTH = 6
"""In mean edge lengths."""


def layers(hidden: str, gates: str) -> Any:
    """Build the layers for a hidden feature."""
    ends = {"Lift": ("0", hidden + gates), "Conv": (hidden, hidden + gates), "Head": (hidden, "0")}
    specs = {name: {"in": source, "out": target} for name, (source, target) in ends.items()}
    return kernelgen.load({"name": "textures", "domain": {"type": "mesh"}, "layers": specs})


class Network(nn.Module):
    """Three hidden layers. With order 0 alone, a kernel cannot tell its neighbours apart."""

    def __init__(self, package: Any, fields: int) -> None:
        super().__init__()
        convs = [package.Lift(1, fields), *(package.Conv(fields, fields) for _ in range(2))]
        self.convs, self.head = nn.ModuleList(convs), package.Head(fields, 1)
        kind = convs[0].out_type
        activation = nn.SiLU() if kind.size == fields else package.Gate(kind)
        self.after = nn.ModuleList(
            nn.Sequential(package.BatchNorm(kind), activation) for _ in convs
        )

    def forward(self, x: Tensor, mesh: Any) -> Tensor:
        """Score [batch, vertices, 1] for spots."""
        for conv, after in zip(self.convs, self.after, strict=True):
            x = after(conv(x, mesh))
        return torch.as_tensor(self.head(x, mesh))


def paintings(points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return [count, vertices, 1] of brightness, and of whether that is among the spots."""
    along = points @ torch.linalg.qr(torch.randn(count, 3, 3)).Q
    waves = (2 * torch.pi * (along / WAVELENGTH + torch.rand(count, 1, 3))).sin()
    heights = points @ torch.randn(count, 3, 1)
    spotted = heights > heights.median(1, keepdim=True).values
    paint = torch.where(spotted, waves.sum(2, keepdim=True) / 3**0.5, waves[..., :1])
    return paint + torch.randn_like(paint) / 10, spotted


def train(model: nn.Module, mesh: Any, steps: int) -> None:
    """Fit the model with Adam."""
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, steps)
    for _ in range(steps):
        x, spotted = paintings(mesh.vertices, 4)
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(model(x, mesh), spotted.float()).backward()
        optimiser.step()
        schedule.step()


def main() -> None:
    """Train both networks, and test them in the default gauges and in random ones."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh", nargs="?", help="an OBJ, PLY, OFF or STL file. By default, a torus")
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args()
    shape = trimesh.load_mesh(options.mesh) if options.mesh else trimesh.creation.torus(1, 0.6)
    shape.merge_vertices(merge_tex=True, merge_norm=True)  # seams would cut the surface
    points = torch.tensor(shape.vertices / shape.edges_unique_length.mean()).float()
    kinds = {"gauge equivariant": ("0 + 1 + 2", " + 0 + 0", 8), "isotropic": ("0", "", 40)}
    for name, (hidden, gates, fields) in kinds.items():
        package = layers(hidden, gates)
        torch.manual_seed(0)
        x, spotted = paintings(points, 32)
        mesh, model = package.prepare(points, shape.faces), Network(package, fields)
        start = time.perf_counter()
        train(model, mesh, options.steps)
        seconds, turned = time.perf_counter() - start, mesh.transform(7 * torch.rand(len(points)))
        with torch.no_grad():
            scores, others = (model.eval()(x, each) for each in (mesh, turned))
        print(
            f"{name}: {sum(p.numel() for p in model.parameters()):,} weights, {seconds:.0f} s, "
            f"accuracy {((scores > 0) == spotted).float().mean():.1%}. Other gauges change the "
            f"scores by {(scores - others).norm() / scores.norm():.0e}"
        )


if __name__ == "__main__":
    main()
