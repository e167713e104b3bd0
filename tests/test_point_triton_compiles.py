"""The kernels of points compile for real GPUs, without spills and onto the tensor cores."""

import json

import pytest

from .helpers import python
from .point_helpers import CONV

pytest.importorskip("triton")

SMALL = "O2", "0", "1"
CASES = {  # kind, fields, radial features, precision, and the operands to differentiate by
    "sm_80": [(SMALL, (35, 7), 3, "highest", [0, 3, 4, 5])],
    "sm_90": [(CONV, (64,), 8, "high", [1, 4]), (SMALL, (35,), 1, "high", [1, 2, 4, 5])],
    "gfx942": [(SMALL, (64,), 40, "highest", [1, 2, 4, 5])],
}


@pytest.mark.parametrize("target", CASES)
def test_kernels_compile_well(target):
    arguments = "-m", "tests.point_compiler", target, json.dumps(CASES[target])
    output = python(*arguments, TRITON_INTERPRET=None).stdout
    kernels = [json.loads(line) for line in output.splitlines()]
    assert len(kernels) == sum(len(case[-1]) + 1 for case in CASES[target])
    assert [k for k in kernels if k["spilled"] or k["atomics"] or k["shared"] > 64 * 1024] == []
    for kernel in kernels:
        _, fields, features, *_ = kernel["case"]
        multiplies = kernel["kernel"] != "add_rests" and (len(fields) == 2 or features > 1)
        assert bool(kernel["matrix_instructions"]) == multiplies, kernel
