"""Triton's kernels compile for real GPUs, without spills and onto the tensor cores."""

import json

import pytest

from .helpers import CONV, HEAD, LIFT, kinds, python

pytest.importorskip("triton")

CASES = {  # kind, fields, dtype, channels_last
    "bfloat16": [(CONV, (64, 64), "bfloat16", True), (CONV, (35, 21), "bfloat16", False)],
    "float16": [(CONV, (64, 64), "float16", False), (CONV, (21, 35), "float16", True)],
    "float32": [(CONV, (64, 64), "tf32", True), (CONV, (35, 21), "float32", False)],
    "other_layers": [
        (LIFT, (3, 20), "tf32", False),
        (HEAD, (20, 10), "tf32", True),
        (("C6", "regular", "regular"), (32, 32), "bfloat16", False),
        (kinds("D4")[4], (9, 9), "float32", True),
    ],
}


def known_spill(target, kernel):
    """Two wide tiles spill a few registers. On an H100, narrower ones were much slower."""
    (group, *_), _, dtype, _ = kernel["case"]
    is_gradient = "gradient" in kernel["kernel"]
    is_known = (
        is_gradient if group == "C6" else (target, dtype) == ("sm_90", "tf32") and not is_gradient
    )
    return 32 if is_known else 0


# Compiling is the slowest part of the tests, so only Hopper takes most of the cases.
TARGETS = {
    "sm_90": ["bfloat16", "float32", "other_layers"],
    "sm_80": ["float16", "float32"],
    "gfx942": ["bfloat16"],
}


@pytest.mark.parametrize(
    ("target", "cases"), [(target, cases) for target in TARGETS for cases in TARGETS[target]]
)
def test_kernels_compile_well(target, cases):
    arguments = "-m", "tests.offline_compiler", target, json.dumps(CASES[cases])
    output = python(*arguments, TRITON_INTERPRET=None).stdout
    kernels = [json.loads(line) for line in output.splitlines()]
    assert sum(kernel["multiplies"] for kernel in kernels) >= 3 * len(CASES[cases])
    assert [k for k in kernels if k["spilled"] > known_spill(target, k) or k["atomics"]] == []
    assert [k for k in kernels if k["multiplies"] and not k["matrix_instructions"]] == []
    assert [k for k in kernels if k["tiling"] == 0 and k["shared"] > 64 * 1024] == []
    if target == "sm_90" and cases != "other_layers":
        assert any("HGMMA" in kernel["matrix_instructions"] for kernel in kernels)
