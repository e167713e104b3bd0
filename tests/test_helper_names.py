"""A layer hides the helper whose name it takes, unless that name has always been refused."""

import pytest

import kernelgen

from .helpers import ROOT, python

DOMAINS = {
    "grid": ({"type": "grid", "group": "C2"}, {"size": 1}, "GroupPool"),
    "icosahedral": ({"type": "icosahedral"}, {"size": 1}, "MaxPool"),
    "graph": ({"type": "graph", "graphs": [[0, 1]]}, {}, "batch"),
}


def spec(domain, *names):
    settings, size, _ = DOMAINS[domain]
    layer = {"in": "trivial", "out": "trivial", **size}
    return {"name": domain, "domain": settings, "layers": {name: dict(layer) for name in names}}


@pytest.mark.parametrize("domain", DOMAINS)
def test_a_layer_hides_a_helper(domain):
    names = ["check_equivariance", "L10", "L9", "Gate"] + ["MaxPool"] * (domain != "icosahedral")
    package = kernelgen.load(spec(domain, *names))
    assert package.check_equivariance(1, 2).out_type.size == 2
    assert package.__all__.count("check_equivariance") == 1
    assert "draw_filters" in package.__all__
    assert all(hasattr(package, name) for name in package.__all__)
    python("-m", "ruff", "check", "--config", ROOT / "pyproject.toml", package.__file__)


@pytest.mark.parametrize("domain", DOMAINS)
def test_reserved_names_stay_refused(domain):
    name = DOMAINS[domain][2]
    with pytest.raises(kernelgen.SpecError, match=f"every package has its own {name}"):
        kernelgen.load(spec(domain, name))
