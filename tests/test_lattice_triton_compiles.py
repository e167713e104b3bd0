"""The kernels of hexagons, sequences and linear layers of a subgroup compile for real GPUs."""

import json

import pytest

from .helpers import python
from .lattices import SYMMETRIES, spec_of

pytest.importorskip("triton")


@pytest.mark.parametrize(
    ("target", "name", "size", "fields", "most_spilled"),
    [
        ("sm_90", "D6", 3, 32, 64),  # twelve accumulators, which spill 900 bytes at the full width
        ("sm_80", "I", None, 8, 0),
        ("gfx942", "reversal", 5, 32, 0),
    ],
)
def test_kernels_compile_well(target, name, size, fields, most_spilled):
    spec = spec_of(SYMMETRIES[name][0], [("regular", "regular", size)])
    cases = [(spec, (fields, fields), "bfloat16", name != "reversal")]
    output = python(
        "-m", "tests.offline_compiler", target, json.dumps(cases), TRITON_INTERPRET=None
    )
    kernels = [json.loads(line) for line in output.stdout.splitlines()]
    assert sum(kernel["multiplies"] for kernel in kernels) >= 3
    assert [k for k in kernels if k["spilled"] > most_spilled or k["atomics"]] == []
    assert [k for k in kernels if k["multiplies"] and not k["matrix_instructions"]] == []
