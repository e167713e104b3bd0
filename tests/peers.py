"""The real escnn, which `python run.py test` installs into .venv/peers."""

import sys
import warnings
from importlib.util import find_spec
from unittest.mock import Mock

import pytest


def real_escnn():
    """Import escnn beside today's numpy and scikit-learn, or skip if it is not installed."""
    if find_spec("escnn") is None:
        pytest.skip("needs escnn", allow_module_level=True)
    # The one module of its dependencies that is compiled against numpy 1. escnn never calls it.
    sys.modules["lie_learn.representations.SO3.irrep_bases"] = Mock(change_of_basis_matrix=None)
    with warnings.catch_warnings(action="ignore"):
        import escnn
    # It hands scikit-learn a type that is no longer taken. Without this function it uses scipy.
    escnn.group._numerical.randomized_svd = None
    return escnn
