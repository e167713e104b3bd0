"""The grid's Triton kernels serve the icosahedron, on a GPU or in the checking interpreter."""

import pytest
import torch

from .helpers import TRITON_DEVICE
from .sphere_helpers import noise, oracle_errors, sphere, with_bias

pytest.importorskip("triton")
pytestmark = pytest.mark.usefixtures("poisoned_memory")


@pytest.mark.parametrize(
    ("group", "name", "fields", "level", "stride", "channels_last"),
    [
        ("C6", "Conv", (17, 3), 1, 1, False),
        ("C6", "Wind", (2, 3), 2, 2, True),
        ("C6", "Head", (3, 2), 1, 1, True),
        ("D6", "Lift", (2, 2), 1, 1, True),
    ],
    ids=str,
)
def test_kernels_match_the_definition(launched, group, name, fields, level, stride, channels_last):
    package = sphere(group)
    layer = getattr(package, name)(*fields, stride=stride, backend="triton", device=TRITON_DEVICE)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        errors = oracle_errors(package, with_bias(layer), noise(layer, 2, level, channels_last))
    assert errors.max() < 1e-5
    assert any(kernel.startswith(f"{name.lower()}_adjoint") for kernel in launched)
    assert ("fill_seams" in launched) == (name != "Head")
