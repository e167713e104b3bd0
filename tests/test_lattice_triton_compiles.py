"""The kernels of hexagons, and of a linear layer through its subgroup, compile for real GPUs."""

import json

import pytest

from .helpers import python
from .lattices import SYMMETRIES, spec_of

pytest.importorskip("triton")


@pytest.mark.parametrize(
    ("target", "name", "size", "fields", "most_spilled"),
    [
        ("sm_80", "D6", 3, 32, 80),  # twelve accumulators, even at the least width
        ("gfx942", "I", None, 8, 0),
    ],
)
def test_kernels_compile_well(target, name, size, fields, most_spilled):
    spec = spec_of(SYMMETRIES[name][0], [("regular", "regular", size)])
    cases = [(spec, (fields, fields), "bfloat16", True)]
    output = python(
        "-m", "tests.offline_compiler", target, json.dumps(cases), TRITON_INTERPRET=None
    )
    kernels = [json.loads(line) for line in output.stdout.splitlines()]
    assert sum(kernel["multiplies"] for kernel in kernels) >= 3
    assert [k for k in kernels if k["spilled"] > most_spilled or k["atomics"]] == []
    assert [k for k in kernels if k["multiplies"] and not k["matrix_instructions"]] == []
