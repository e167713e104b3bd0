"""Measure volumes, lines, hexagons and linear layers on the CPU. Exits with 1 if one misses."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import torch
import yaml

import kernelgen
from kernelgen.trials.benchmark import time_layer
from kernelgen.trials.measuring import hardware, padded_layer, random_input

from .layers import Case, Results, Row, against_expanded

DOMAINS: dict[str, dict[str, Any]] = {
    "reversal": {"type": "grid", "dims": 1, "group": "D1"},
    "D4": {"type": "grid", "group": "D4"},
    "C6": {"type": "grid", "lattice": "hexagonal", "group": "C6"},
    "D6": {"type": "grid", "lattice": "hexagonal", "group": "D6"},
    "O": {"type": "grid", "dims": 3, "group": "O"},
    "Oh": {"type": "grid", "dims": 3, "group": "Oh"},
    "D4 linear": {"type": "group", "group": "D4"},
    "I linear": {"type": "group", "group": "I"},
}
_ENDS = [("regular", "regular")] * 3 + [("trivial", "regular"), ("vector + regular", "vector")]
_MOST_DENSE_PRODUCTS = 3e9
_MOST_VALUES = 6e6


def spec_of(name: str, source: str = "regular", target: str = "regular") -> dict[str, Any]:
    """Return a spec with one layer, L."""
    size = {"size": 3} if DOMAINS[name]["type"] == "grid" else {}
    return {"domain": DOMAINS[name], "layers": {"L": {"in": source, "out": target, **size}}}


@cache
def _layer_class(*kind: str) -> Any:
    return kernelgen.load(spec_of(*kind)).L


def against_dense(
    name: str,
    channels: Iterable[int],
    shapes: Iterable[tuple[int, int]],
    target: float,
    like: torch.Tensor,
) -> Iterator[Row]:
    """Compare a regular layer, in its worse layout, with torch's own in its better one."""
    cls = _layer_class(name)
    for (batch, side), width in ((shape, width) for shape in shapes for width in channels):
        layer = padded_layer(cls, *[width // cls.plan.widths[0]] * 2).to(like)
        x = random_input(layer, batch, [side] * 3)
        timing = time_layer(layer, x, seconds=1 if x.is_cpu else 0.3)
        training = timing.dense_training / timing.training
        inference = timing.dense_inference / timing.inference
        yield {
            "layer": name,
            "input": "x".join(map(str, x.shape)),
            "back end": timing.backend,
            "step ms": timing.training * 1e3,
            "training": training,
            "inference": inference,
            "target": target,
            "met": min(training, inference) >= target,
        }


def random_cases(count: int, seed: int) -> Iterator[Case]:
    """Draw layers of each lattice. On the square grid, all are depthwise or transposed."""
    draw = random.Random(seed)
    while count:
        name, ends = draw.choice(list(DOMAINS)), draw.choice(_ENDS)
        cls = _layer_class(name, *ends)
        axes, plan = len(cls.plan.stencil), cls.plan
        fields = round(2 ** draw.uniform(0, 9) / plan.widths[1] ** 0.7 + 0.6)
        out_fields = max(1, round(fields * 2 ** draw.uniform(-1, 1.5)))
        kind = draw.choice(["depthwise", "transposed", *[""] * (5 if name != "D4" else 0)])
        options = {"depthwise": {"groups": fields}, "transposed": {"transposed": True}}.get(
            kind, {}
        )
        out_fields, stride = fields if kind == "depthwise" else out_fields, draw.choice([1, 1, 2])
        side = round(2 ** (draw.uniform(4, 13) / max(axes, 1)))
        side |= "lattice" in DOMAINS[name]
        batch = draw.choice([1, 3, 16]) * (1 if axes else draw.choice([1, 16, 256]))
        nodes = batch * (side * stride ** (kind == "transposed")) ** axes
        channels = max(fields * plan.widths[1], out_fields * plan.widths[0])
        products = nodes * fields * out_fields * plan.dense_products
        if products <= _MOST_DENSE_PRODUCTS and nodes * channels <= _MOST_VALUES:
            count -= 1
            layer = padded_layer(cls, fields, out_fields, stride, **(options if axes else {}))
            words = f"{name} {' -> '.join(ends)}, {fields} -> {out_fields} fields"
            words += f", stride {stride} {kind}".rstrip() * bool(axes)
            shape = batch, layer.in_type.size, *[side] * axes
            yield Case(words, layer, shape, axes > 1 and draw.random() < 0.5)


def build_times() -> Iterator[Row]:
    """Time `kernelgen build` of a lifting, a regular and a pointwise layer, in a new process."""
    for name, target in (("O", 5), ("Oh", 5)):
        spec = spec_of(name)
        spec["layers"]["Lift"] = {"in": "trivial", "out": "regular", "size": 3}
        spec["layers"]["Head"] = {"in": "regular", "out": "trivial", "size": 1}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "cube.yaml").write_text(yaml.safe_dump(spec))
            start = time.perf_counter()
            command = "-m", "kernelgen", "build", f"{folder}/cube.yaml", "-o", folder
            subprocess.check_output([sys.executable, *command])
            seconds = time.perf_counter() - start
        yield {"group": name, "seconds": seconds, "target": target, "met": seconds < target}


def main() -> None:
    """Run every measurement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("benchmarks/lattices.json"))
    parser.add_argument("--shapes", type=int, default=48, help="how many random shapes to try")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only-random", action="store_true")
    options = parser.parse_args()
    like = torch.empty(0)
    results = Results(options.json, hardware(like.device))
    if not options.only_random:
        for name in ("O", "Oh"):
            rows = against_dense(name, (192, 384), [(1, 12), (4, 6)], 4, like)
            results.add(f"{name} against conv3d", rows)
        rows = against_dense("D4 linear", (1024, 2048), [(64, 0), (1024, 0)], 3, like)
        results.add("D4 against nn.Linear", rows)
        results.add("Building", build_times())
    rows = against_expanded(random_cases(options.shapes, options.seed), like)
    results.add("Against expanding the filter", rows)
    sys.exit(not results.all_met)


if __name__ == "__main__":
    main()
