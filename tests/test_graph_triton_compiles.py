"""The graph kernels compile for real GPUs, without spills and onto the tensor cores."""

import json

import pytest

from .helpers import python

pytest.importorskip("triton")

CASES = {  # graphs, layer, fields, dtype, whether there are edge weights
    "sm_80": [
        ("ring", "Conv", (64, 64), "bfloat16", True),
        ("ring", "Lift", (7, 20), "float32", False),
    ],
    "sm_90": [
        ("mesh", "Conv", (64, 64), "bfloat16", False),
        ("ring", "Conv", (64, 35), "tf32", True),
    ],
    "gfx942": [
        ("ring", "Conv", (64, 64), "bfloat16", True),
        ("ring", "Head", (20, 7), "float32", False),
    ],
}


@pytest.mark.parametrize("target", CASES)
def test_kernels_compile_well(target):
    arguments = "-m", "tests.graph_compiler", target, json.dumps(CASES[target])
    output = python(*arguments, TRITON_INTERPRET=None).stdout
    kernels = [json.loads(line) for line in output.splitlines()]
    assert sum(kernel["multiplies"] for kernel in kernels) == 6 * len(CASES[target])
    assert [k for k in kernels if k["spilled"] or k["atomics"] or k["shared"] > 64 * 1024] == []
    assert [k for k in kernels if k["multiplies"] and not k["matrix_instructions"]] == []
