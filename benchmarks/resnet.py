"""Time a training step of the p4m ResNet against its dense twin in the twin's better layout."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from examples.resnet import resnet
from kernelgen.runtime.layouts import in_layout
from kernelgen.trials.measuring import Step, hardware, race

from .layers import Results, Row


def whole_step(network: nn.Module, images: Tensor, channels_last: bool, autocast: bool) -> Step:
    """Return a function that runs the forward pass, the gradients and the optimiser."""
    images, labels = in_layout(images, channels_last), torch.randint(10, (len(images),))
    labels = labels.to(images.device)
    optimiser = torch.optim.SGD(network.parameters(), lr=1e-3, momentum=0.9)

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast(images.device.type, torch.bfloat16, enabled=autocast):
            loss = F.cross_entropy(network(images), labels)
        torch.autograd.backward(loss)
        optimiser.step()

    return step


def against_twin(options: argparse.Namespace) -> Iterator[Row]:
    """Give each stage of the network its own width, and compare in both layouts."""
    images = torch.randn(options.batch, 3, options.size, options.size, device=options.device)
    widths, steps = [channels // 8 for channels in options.channels], {}
    for dense in (False, True):
        for channels_last in (False, True):
            network = resnet(widths, options.blocks, 3, dense).to(options.device)
            if dense and channels_last:
                network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            steps[dense, channels_last] = whole_step(network, images, channels_last, options.bf16)
    seconds = race(steps, images.device, options.seconds)
    twin = min(seconds[True, False], seconds[True, True])
    for channels_last in (False, True):
        yield {
            "channels": "-".join(map(str, options.channels)),
            "input": "x".join(map(str, images.shape)),
            "layout": "channels last" if channels_last else "channels first",
            "step ms": seconds[False, channels_last] * 1e3,
            "twin ms": twin * 1e3,
            "speed-up": twin / seconds[False, channels_last],
        }


def main() -> None:
    """Run the measurement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, nargs="+", default=[128, 256, 512], help="by stage")
    parser.add_argument("--blocks", type=int, default=2, help="in each stage")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--bf16", action="store_true", help="run both under autocast")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--json", type=Path, default=Path("benchmarks/resnet.json"))
    options = parser.parse_args()
    if any(channels < 8 or channels % 8 for channels in options.channels):
        parser.error("--channels takes multiples of 8, the size of a regular field")
    results = Results(options.json, hardware(torch.device(options.device)))
    results.add("A ResNet against its dense twin", against_twin(options))


if __name__ == "__main__":
    main()
