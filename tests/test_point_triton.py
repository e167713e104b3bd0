"""The kernels of points match the definition, on a GPU or in the checking interpreter."""

import pytest
import torch

from kernelgen.runtime.framed import torch_backend

from .helpers import TRITON_DEVICE, error
from .point_helpers import CONV, KINDS, cloud, make, oracle_errors, package
from .point_work import random_work

pytest.importorskip("triton")
pytestmark = pytest.mark.usefixtures("poisoned_memory")

SMALL = "SO2", "0 + 1", "1"
TINY = "O2", "0", "1"


def errors(layer, kernel, fields, features, edges):
    """Compare with the torch back end in float64, which the oracle holds to account."""
    found = []
    for holes in ([0, 2, 3, 4, 5], [1]):
        work = random_work(layer.plan, kernel, fields, features, holes, edges, TRITON_DEVICE)
        operands, results = ([x if x is None else x.double() for x in each] for each in work[2:])
        torch_backend.contract(work._replace(operands=operands, results=results))
        layer.backends["triton"](work)
        found += [error(work.results[hole], results[hole]) for hole in holes]
    return torch.tensor(found)


@pytest.mark.parametrize(("mixing", "fields"), [("none", (3, 3)), ("full", (2, 3))])
def test_a_layer_matches_the_oracle_to_second_order(launched, mixing, fields):
    options = {"backend": "triton", "dtype": torch.float32, "device": TRITON_DEVICE}
    layer = make(TINY, *fields, 2, mixing=mixing, **options)
    assert oracle_errors(TINY, layer, cloud(layer, edges=2)).max() < 1e-5
    ends = {f"{side}_{job}" for side in ("source", "target") for job in ("sums", "frames")}
    assert set(launched) == {f"l_edges_{name}" for name in (*ends, "radial", "weight")}


@pytest.mark.parametrize(
    ("kind", "fields", "features", "edges"),
    [
        (CONV, (3,), 2, 2),
        (KINDS[1], (2, 3), 1, 2),
        (("O3", "2e + 1o + 2e", "1o + 0o + 1o"), (2,), 1, 2),
        (TINY, (35,), 35, 20),
        (TINY, (35, 34), 2, 3),
        (("SO2", "1 + 1 + 2", "1 + 2"), (2,), 1, 2),  # more weights than a group holds
        (TINY, (2, 2), 35, 2),
        (("O2", "1", "0"), (2,), 2, 300),
    ],
    ids=str,
)
def test_every_derivative(launched, kind, fields, features, edges):
    layer = package(kind).L
    assert errors(layer, layer.plan.kernel, fields, features, edges).max() < 1e-5
    assert ("add_rests" in launched) == (edges > 8)


def test_carrying_messages_to_their_nodes(launched):
    layer = package(SMALL).L
    assert errors(layer, layer.plan.carry, (3,), 1, 20).max() < 1e-5


def test_tf32_costs_about_one_rounding(launched, request):
    torch.set_float32_matmul_precision("high")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    layer = package(SMALL).L
    for fields in ((16,), (16, 16)):
        assert 2**-11 / 100 < errors(layer, layer.plan.kernel, fields, 2, 4).max() < 2 * 2**-11
