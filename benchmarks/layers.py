"""The measurements that the CPU and GPU benchmarks share. Each yields rows of plain data."""

import json
import os
import random
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

import torch

import kernelgen
from kernelgen.runtime.convolution import GridConv
from kernelgen.runtime.layouts import in_layout
from kernelgen.tables import text_table
from kernelgen.trials.benchmark import dense_twin, time_layer
from kernelgen.trials.measuring import Step, inference_step, race, training_step

from .peers import Expanded

Row = dict[str, Any]

P4M = Path(__file__).parent.parent / "examples" / "p4m.yaml"
PARITY = 0.95

_KINDS = {
    "D4": [
        *[("regular", "regular", size) for size in (3, 3, 3, 1, 5)],
        *[("trivial", "regular", size) for size in (3, 5)],
        *[("regular", "trivial", size) for size in (1, 3)],
        ("vector", "vector", 3),
        ("trivial + vector", "regular + B1", 3),
    ],
    "C4": [("regular", "regular", 3), ("regular", "regular", 2)],
    "D2": [("regular", "regular", 3)],
}
_MOST_DENSE_PRODUCTS = 4e9
_MOST_VALUES = 8e6


def against_conv2d(
    targets: Mapping[int, float], shapes: Iterable[tuple[int, int]], like: torch.Tensor
) -> Iterator[Row]:
    """Compare the D4 3x3 regular layer, in its worse layout, with conv2d in its better one."""
    for batch, size in shapes:
        for channels, target in targets.items():
            layer, x = regular_case(channels, batch, size).operands(like)
            timing = time_layer(layer, x, seconds=3 if x.is_cpu else 0.3)
            training = timing.dense_training / timing.training
            inference = timing.dense_inference / timing.inference
            layouts = (False, True)
            ours = max(peak_bytes(training_step(layer, x, at), x) for at in layouts)
            dense = min(
                peak_bytes(training_step(dense_twin(layer, at), x, at), x) for at in layouts
            )
            yield {
                "input": f"{batch}x{channels}x{size}x{size}",
                "back end": timing.backend,
                "step ms": timing.training * 1e3,
                "training": training,
                "inference": inference,
                "target": target,
                "memory": ours / dense,
                "error": f"{timing.error:.0e}",
                "met": min(training, inference) >= target and (ours <= dense or not x.is_cpu),
            }


class Case(NamedTuple):
    """A layer on the CPU, and the shape and layout of its input."""

    name: str
    layer: GridConv
    shape: tuple[int, ...]
    channels_last: bool

    def operands(self, like: torch.Tensor) -> tuple[GridConv, torch.Tensor]:
        """Return the layer and a random input, with the dtype and device of `like`."""
        return self.layer.to(like), torch.randn(self.shape, dtype=like.dtype, device=like.device)


def regular_case(channels: int, batch: int, size: int) -> Case:
    """Return the D4 3x3 regular layer."""
    layer = kernelgen.load(P4M).Conv(channels // 8, channels // 8)
    return Case("D4 regular", layer, (batch, channels, size, size), False)


def random_cases(count: int, seed: int, like: torch.Tensor) -> Iterator[Case]:
    """Draw layers and shapes. A GPU gets larger batches."""
    draw = random.Random(seed)
    classes = [
        (f"{group} {kind[0]} -> {kind[1]} {kind[2]}x{kind[2]}", getattr(package, f"L{index}"))
        for group, kinds in _KINDS.items()
        for package in [kernelgen.load(_spec(group, kinds))]
        for index, kind in enumerate(kinds)
    ]
    scale = 1 if like.is_cpu else 16
    while count:
        name, cls = draw.choice(classes)
        fields = round(2 ** draw.uniform(0, 6.5))
        out_fields = max(1, round(fields * 2 ** draw.uniform(-1, 1.5)))
        batch, size = scale * draw.choice([1, 3, 16, 50]), round(2 ** draw.uniform(2, 6.5))
        stride, channels_last = draw.choice([1, 1, 2]), draw.choice([False, True])
        layer = cls(fields, out_fields, stride=stride, padding=cls.plan.stencil[0] // 2)
        nodes, channels = batch * size**2, max(layer.in_type.size, layer.out_type.size)
        products = nodes * fields * out_fields * cls.plan.forward.dense_products
        if products > _MOST_DENSE_PRODUCTS * scale**2 or nodes * channels > _MOST_VALUES * scale:
            continue
        count -= 1
        name = f"{name}, {fields} -> {out_fields} fields, stride {stride}"
        yield Case(name, layer, (batch, layer.in_type.size, size, size), channels_last)


def against_expansion(count: int, seed: int, like: torch.Tensor, first: int = 0) -> Iterator[Row]:
    """Compare random layers and shapes with expanding the filter, in the same layout."""
    return against_expanded(islice(random_cases(count, seed, like), first, None), like)


def against_expanded(cases: Iterable[Case], like: torch.Tensor) -> Iterator[Row]:
    """Compare these layers with expanding the filter, in the same layout."""
    for case in cases:
        layer, x = case.operands(like)
        ratios = []
        for make in (training_step, inference_step):
            steps = {m: make(m, x, case.channels_last) for m in (Expanded(layer), layer)}
            peer, ours = race(steps, x.device, seconds=0.6 if x.is_cpu else 0.2).values()
            ratios.append(peer / ours)
        yield {
            "layer": case.name,
            "input": "x".join(map(str, x.shape)) + " last" * case.channels_last,
            "back end": layer.explain(in_layout(x, case.channels_last)).partition(":")[0],
            "training": ratios[0],
            "inference": ratios[1],
            "met": min(ratios) >= PARITY,
        }


def _spec(group: str, kinds: list[tuple[str, str, int]]) -> dict[str, Any]:
    layers = {f"L{i}": {"in": a, "out": b, "size": size} for i, (a, b, size) in enumerate(kinds)}
    return {"domain": {"type": "grid", "group": group}, "layers": layers}


def peak_bytes(step: Step, like: torch.Tensor) -> int:
    """Return the most memory that a step holds at once, beyond its inputs and weights."""
    step()
    if like.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return torch.cuda.max_memory_allocated() - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it logs each start and stop
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(accumulate(event.nbytes() for event in events)))


class Results:
    """Prints tables, and keeps a JSON file up to date so that a cut-off run loses nothing."""

    def __init__(self, path: Path, hardware: str) -> None:
        self._path = path
        self._data: dict[str, Any] = {"hardware": hardware}
        print(hardware)

    def add(self, title: str, rows: Iterable[Row]) -> None:
        """Run a measurement, and report it."""
        print(f"\n{title}\n", flush=True)
        table = self._data[title] = []
        for row in rows:
            table.append(row)
            self._path.write_text(json.dumps(self._data, indent=1))
        label, *others = table[0]
        values = ([row.get(key, "") for key in table[0]] for row in table)
        cells = ([f"{x:.2f}" if isinstance(x, float) else x for x in row] for row in values)
        print(text_table([label], others, cells), flush=True)

    @property
    def all_met(self) -> bool:
        """Whether every row met its target."""
        return all(
            row["met"] for rows in self._data.values() if isinstance(rows, list) for row in rows
        )
