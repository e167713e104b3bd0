"""Time steerable layers against expanding the filter and calling conv2d.

Run `python -m benchmarks.steerable`.
"""

from itertools import product

import torch

import kernelgen
from kernelgen.tables import text_table
from kernelgen.trials.measuring import hardware, inference_step, race, training_step

CHANNELS = 64, 128, 256
INPUTS = (1, 8), (8, 24)
"""Batch sizes and sides."""


def main() -> None:
    """Print the speed-up of "auto" over "torch", for regular fields."""
    device, rows = torch.device("cuda" if torch.cuda.is_available() else "cpu"), []
    for turns in (8, 16):
        layers = {"Conv": {"in": "regular", "out": "regular", "size": 5}}
        conv = kernelgen.load({"domain": {"type": "grid", "group": f"C{turns}"}, "layers": layers})
        for channels, (batch, side) in product(CHANNELS, INPUTS):
            x, fields = torch.randn(batch, channels, side, side, device=device), channels // turns
            both = {b: conv.Conv(fields, fields, backend=b).to(device) for b in ("auto", "torch")}
            row = [f"C{turns}", both["auto"].explain(x).partition(":")[0], channels, batch, side]
            for step in (training_step, inference_step):
                times = race({b: step(layer, x, False) for b, layer in both.items()}, device, 0.5)
                row.append(f"{times['torch'] / times['auto']:.2f}x")
            rows.append([*map(str, row)])
    numbers = ["channels", "batch", "side", "training", "inference"]
    print(hardware(device), text_table(["group", "back end"], numbers, rows), sep="\n")


if __name__ == "__main__":
    main()
