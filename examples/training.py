"""What the examples share: their options, their packages, and a training loop."""

import argparse
from pathlib import Path
from types import ModuleType

import torch
import torch.nn.functional as F
from rich.progress import track
from torch import Tensor, nn

import kernelgen

BATCH = 50


def package(name: str) -> ModuleType:
    """Build a spec of examples/specs into the cache, and import it."""
    return kernelgen.load(Path(__file__).parent / "specs" / f"{name}.yaml")


def read_options(description: str | None, samples: int, epochs: int) -> argparse.Namespace:
    """Read the command line, and seed torch."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--samples", type=int, default=samples, help="how many to train on")
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="auto", choices=["auto", "triton", "numba", "torch"])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    return options


def placed(network: nn.Module, options: argparse.Namespace) -> nn.Module:
    """Move a network to the chosen device and back end."""
    for module in network.modules():
        if hasattr(module, "backend"):
            module.backend = options.backend
    return network.to(options.device)


def weights(network: nn.Module) -> int:
    """Count the trainable numbers."""
    return sum(parameter.numel() for parameter in network.parameters())


def train(network: nn.Module, images: Tensor, labels: Tensor, epochs: int, name: str) -> None:
    """Train with AdamW on one cycle of the learning rate."""
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(images)).split(BATCH)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=len(batches))
    for rows in track(batches, f"Training the {name}"):
        optimiser.zero_grad()
        loss = F.cross_entropy(network(images[rows]), labels[rows])
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()


@torch.no_grad()
def predict(network: nn.Module, images: Tensor) -> Tensor:
    """Return the most likely class for each image, or for each pixel."""
    network.eval()
    return torch.cat([network(batch).argmax(1) for batch in images.split(BATCH)])


def accuracy(network: nn.Module, images: Tensor, labels: Tensor) -> float:
    """Return the share of right predictions."""
    return float((predict(network, images) == labels).float().mean())


def report_symmetry(layers: ModuleType, network: nn.Module, images: Tensor) -> None:
    """Check a float64 copy under the whole group, and stop if any module breaks it."""
    result = layers.check_equivariance(network, images[:2], verbose=False)
    if not result:
        raise SystemExit(str(result))
    print(f"Symmetry: greatest relative error {result.error:.0e} in float64")
