"""Layers of rotations that the grid lacks. The tests make their own matrices and transforms."""

import re
from functools import cache, partial
from itertools import product
from math import factorial, pi

import numpy as np
import pytest
import torch
import yaml
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation
from scipy.special import lpmv

import kernelgen
from kernelgen.algebra.continuous import Rotations, harmonic, harmonics_at
from kernelgen.algebra.couplings import couplings
from kernelgen.errors import SpecError
from kernelgen.pipeline import compile_spec
from kernelgen.trials.steerable import measure_inexact

from .helpers import ROOT, TRITON_DEVICE, error, load_sharing_runtime, python
from .lattices import CYCLE, QUARTER_TURN, build, spec_of

MIRROR = np.diag([1.0, -1.0])


def turn(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def spherical(points, degree):
    """Real spherical harmonics about axis 1, with the azimuth from axis 2 towards axis 0."""
    azimuth, columns = np.arctan2(points[:, 0], points[:, 2]), []
    for m in range(-degree, degree + 1):
        n = abs(m)
        scale = (-1) ** n * ((1 + (n > 0)) * factorial(degree - n) / factorial(degree + n)) ** 0.5
        wave = np.sin(n * azimuth) if m < 0 else np.cos(n * azimuth)
        columns.append(scale * lpmv(n, degree, points[:, 1]) * wave)
    return np.stack(columns, 1)


SPHERE = Rotation.random(40, 0).as_matrix()[:, 0]


def matrix(group, feature, g):
    """Return a feature's matrix, as the docs define it."""
    g, sign = np.array(g, float), round(np.linalg.det(g))
    if "+" in feature:
        return block_diag(*(matrix(group, part.strip(), g) for part in feature.split("+")))
    if "*" in feature:
        return np.kron(*(matrix(group, part.strip(), g) for part in feature.split("*")))
    if feature == "regular":
        n, mirrors = int(group[1:]), [np.eye(2), MIRROR][: 1 + (group[0] == "D")]
        members = [turn(2 * pi * k / n) @ m for m in mirrors for k in range(n)]
        return np.array([[np.allclose(g @ h, image) for h in members] for image in members], float)
    if match := re.fullmatch(r"(\d)([eo])", feature):
        degree, parity = int(match[1]), 1 if match[2] == "e" else sign
        moved = spherical(SPHERE @ g.T * sign, degree)
        return np.linalg.lstsq(spherical(SPHERE, degree), moved, rcond=None)[0].T * parity
    if match := re.fullmatch(r"E(\d)|irrep\((\d)\)", feature):
        angle = np.arctan2(g[1, 0], g[0, 0])
        return turn(int(match[1] or match[2]) * angle) @ np.diag([1, sign])
    return {"trivial": np.eye(1), "pseudoscalar": np.eye(1) * sign, "vector": g}[feature]


def moved(group, feature, x, g):
    """Apply a symmetry of the grid, pixel by pixel."""
    g, size = np.rint(g).astype(int), np.array(x.shape[2:])
    new = abs(g) @ size
    places = np.indices(new).reshape(len(g), -1) * 2 - (new[:, None] - 1)
    origins = (g.T @ places + size[:, None] - 1) // 2
    mixing = torch.from_numpy(matrix(group, feature, g))
    fields = x[(..., *map(torch.from_numpy, origins))].unflatten(1, (-1, len(mixing)))
    return (mixing @ fields).reshape(*x.shape[:2], *new)


LAYERS = {
    "C8": [("regular", "regular", 5), ("E3 + vector", "regular + trivial", 3)],
    "C3": [("regular", "vector", 4)],
    "D6": [("regular", "irrep(2) + pseudoscalar", 5)],
    "SO(2)": [("trivial + irrep(1) + irrep(2)", "vector * vector + irrep(4)", 5)],
    "O2": [("pseudoscalar + E2", "vector + trivial", 4)],
    "SO3": [("0e + 2e", "vector + 3o", 3)],
    "O3": [("1e + vector * vector", "0o + 2e", 3)],
}
EXACT = {
    "C8": (4, [turn(pi / 2)]),
    "C3": (1, [np.eye(2)]),
    "D6": (4, [turn(pi), MIRROR]),
    "SO(2)": (4, [turn(pi / 2)]),
    "O2": (8, [turn(pi / 2), MIRROR]),
    "SO3": (24, [QUARTER_TURN, CYCLE]),
    "O3": (48, [QUARTER_TURN, CYCLE, -np.eye(3)]),
}
SOME_TURN = Rotation.from_rotvec([0.3, -2.0, 1.1]).as_matrix()
INEXACT = {
    "C8": [turn(3 * pi / 4)],
    "C3": [turn(2 * pi / 3)],
    "D6": [turn(pi / 3), turn(pi / 3) @ MIRROR],
    "SO(2)": [turn(2.2)],
    "O2": [turn(0.4), turn(-1.9) @ MIRROR],
    "SO3": [SOME_TURN],
    "O3": [SOME_TURN, -SOME_TURN.T],
}
every_layer = pytest.mark.parametrize(
    ("group", "number"), [(g, n) for g, layers in LAYERS.items() for n in range(len(layers))]
)


def grid(group):
    return {"type": "grid", "group": group, "dims": 3 if group.endswith("O3") else 2}


def spec(group, source, target, size, features=None, /, **keys):
    layer = {"in": source, "out": target, "size": size, **keys}
    return {"domain": grid(group), "layers": {"L": layer}} | (
        {"features": features} if features else {}
    )


@cache
def compiled(group):
    return compile_spec(spec_of(grid(group), LAYERS[group]))


@cache
def package(group):
    return load_sharing_runtime(spec_of(grid(group), LAYERS[group]))


def make(group, number, *fields, **options):
    cls = getattr(package(group), f"L{number}")
    return build(cls, *fields, **{"backend": "torch"} | options)


def test_harmonics_are_those_of_e3nn():
    x, y, z = SPHERE.T
    second = [x * z, x * y, (y**2 - (x**2 + z**2) / 2) / 3**0.5, y * z, (z**2 - x**2) / 2]
    assert np.allclose(harmonics_at(SPHERE, 1), SPHERE, 0, 1e-15)
    assert np.allclose(harmonics_at(SPHERE, 2), 3**0.5 * np.stack(second, 1), 0, 1e-15)
    for degree in range(9):
        assert np.allclose(harmonics_at(SPHERE, degree), spherical(SPHERE, degree), 0, 1e-13)


def test_couplings_follow_the_triangle_rule_and_parity():
    for (a, b, c), mirrors in product([*product(range(3), repeat=3), (6, 2, 5)], (False, True)):
        found = couplings(*(harmonic(3, n) for n in (a, b, c)), Rotations(3, mirrors)).shape[0]
        assert found == (abs(a - b) <= c <= a + b and not (mirrors and (a + b + c) % 2))


@pytest.mark.parametrize(("group", "number"), [("C8", 0), ("C8", 1), ("D6", 0), ("O2", 0)])
def test_each_frequency_has_the_dimension_that_characters_give(group, number):
    source, target, _ = LAYERS[group][number]
    n = int(group[1:]) if group != "O2" else 24  # whose mean is the integral at these frequencies
    mirrors = [np.eye(2), MIRROR][: 1 + (group[0] != "C")]
    members = [turn(2 * pi * k / n) @ m for m in mirrors for k in range(n)]
    solution = compiled(group).solutions[number]
    for k, name in enumerate(["trivial", "E1", "E2"]):
        traces = [[matrix(group, f, g).trace() for f in (source, target, name)] for g in members]
        last = [w for w in solution.weights if w[:2] == (len(solution.rings) - 1, k)]
        assert len(last) == round(np.prod(traces, 1).mean())


@every_layer
def test_continuous_kernels_keep_the_whole_group(group, number):
    (source, target, _), solution = LAYERS[group][number], compiled(group).solutions[number]
    layer, weights = make(group, number, 1, 1), range(solution.dimension)
    points = np.random.default_rng(0).normal(size=(5, len(layer.plan.stencil)))
    points[0] = 0
    for g in INEXACT[group]:
        before, after = matrix(group, source, g), matrix(group, target, g)
        expected = np.einsum("ab,wbcp,dc->wadp", after, solution.at(points, weights), before)
        assert abs(solution.at(points @ g.T, weights) - expected).max() < 1e-12
        for kind, wanted in ((layer.in_type, before), (layer.out_type, after)):
            assert abs(kind.representation(g).numpy() - wanted).max() < 1e-12
        bias = layer.dense_bias()
        assert bias is None or error(torch.from_numpy(after) @ bias, bias) < 1e-12
    offsets = np.indices(layer.plan.stencil).reshape(len(g), -1).T - (layer.plan.stencil[0] - 1) / 2
    kernels = torch.from_numpy(solution.at(offsets, weights)).flatten(1)
    assert error(layer.dense_weight().flatten(), layer.weight[0, 0] @ kernels) < 1e-12
    assert torch.linalg.matrix_rank(kernels) == len(kernels)


@every_layer
@pytest.mark.parametrize("stride", [1, 2])
def test_sampled_layers_keep_what_the_grid_has(group, number, stride):
    (source, target, _), (order, generators) = LAYERS[group][number], EXACT[group]
    layer = make(group, number, 2, 2, stride=stride)
    x = torch.randn(1, layer.in_type.size, *(4, 5, 6)[: len(generators[0])], dtype=torch.float64)
    assert len(layer.in_type.elements) == order
    for g in generators:
        assert error(layer(moved(group, source, x, g)), moved(group, target, layer(x), g)) < 1e-12
        assert error(layer.in_type.transform(x, g), moved(group, source, x, g)) < 1e-12


@every_layer
def test_the_measured_error_is_small_and_is_the_predicted_one(group, number):
    compilation, cls = compiled(group), getattr(package(group), f"L{number}")
    report = kernelgen.report.Report(compilation, [cls.__name__])
    predicted = report["layers"][cls.__name__]["inexact"]
    measured = measure_inexact(compilation.model.layers, [cls])
    assert [m.symmetry for m in measured] == [p["symmetry"] for p in predicted] != []
    for found, expected in zip(measured, predicted, strict=True):
        assert 0.7 < found.error / expected["error"] < 1.4
        assert found.error < 0.08
    assert "sampled" in repr(report)


def test_a_smooth_image_turns_far_better_than_with_the_exact_group_alone():
    places = torch.arange(41, dtype=torch.float64) - 20
    rows, columns = torch.meshgrid(places, places, indexing="ij")

    def image(angle):
        u, v = (a * rows + b * columns for a, b in turn(-angle))
        return (torch.exp(-((u - 3) ** 2 + v**2 / 2) / 18) * torch.cos(v / 2 + 1))[None, None]

    layers = {
        name: {"in": "trivial", "out": "eight", "size": 5, "group": name} for name in ("C8", "C4")
    }
    both = load_sharing_runtime(
        {"domain": grid("C8"), "features": {"eight": "regular"}, "layers": layers}
    )
    whole, part = (build(cls, 1, 8, bias=False, backend="torch") for cls in (both.C8, both.C4))
    g = turn(pi / 4)
    assert error(whole.out_type.scalars(1).transform(image(0), g), image(pi / 4)) < 0.03
    errors = [
        error(layer(image(pi / 4)), whole.out_type.transform(layer(image(0)), g))
        for layer in (whole, part)
    ]
    assert errors[0] < 0.05
    assert errors[1] > 20 * errors[0]


@pytest.mark.parametrize(
    ("group", "subgroup", "feature", "g"),
    [
        ("SO2", "C8", "irrep(3) + vector", turn(pi / 4)),
        ("D8", "C4", "regular", turn(pi / 2)),
        ("D8", "r^2, r m", "E3", turn(pi / 4) @ MIRROR),
        ("O3", "SO3", "1e + 2e", SOME_TURN),
        ("SO3", "C3", "2e", CYCLE),
    ],
)
def test_a_subgroup_keeps_the_matrices(group, subgroup, feature, g):
    found = compile_spec(spec(group, "own", "own", 1, {"own": feature}, group=subgroup))
    found = found.plans[0].source
    if hasattr(found, "action"):
        own = found.action(g)
    else:
        own = found.matrix(int(abs(np.array(found.elements) - g).sum((1, 2)).argmin()))
    assert abs(own - matrix(group, feature, g)).max() < 1e-12


def test_pools_and_norms_go_by_the_whole_group():
    layers, kind = package("SO(2)"), make("SO(2)", 0, 1, 2).out_type
    assert [(s.is_permutation, len(s.invariants)) for s in kind.feature.summands] == [
        (False, 2),
        (False, 0),
    ]
    norm, mixing = layers.BatchNorm(kind).double(), kind.representation(turn(0.7))
    torch.nn.init.normal_(norm.bias)
    x = torch.randn(5, 2, 6, 1, dtype=torch.float64) + 1
    y = norm(x.view(5, 12, 1, 1)).view_as(x)
    assert error(norm((mixing @ x).view(5, 12, 1, 1)).view_as(x), mixing @ y) < 1e-12
    assert package("C8").GroupPool(make("C8", 0, 1, 1).out_type).out_type.size == 1


@pytest.mark.parametrize(
    ("group", "old", "subgroup", "new", "g"),
    [
        ("C16", "regular", "C8", "regular", turn(pi / 4)),
        ("C8", "regular", "C4", "regular", turn(pi / 2)),
        ("SO2", "trivial + E1", "C3", "regular", turn(2 * pi / 3)),
        ("O2", "E2 + pseudoscalar", "SO2", "E2 + trivial", turn(0.3)),
    ],
)
def test_restrict_keeps_the_whole_subgroup(group, old, subgroup, new, g):
    layers = {
        "Old": {"in": old, "out": old, "size": 1},
        "New": {"in": new, "out": new, "size": 1, "group": subgroup},
    }
    both = load_sharing_runtime({"domain": grid(group), "layers": layers})
    restrict = both.Restrict(both.Old(1, 1).out_type, both.New)
    change = restrict(torch.eye(restrict.in_type.size).double()[..., None, None])[..., 0, 0].T
    after = block_diag(*[matrix(subgroup, new, g)] * restrict.out_type.fields)
    assert np.allclose(change.numpy() @ matrix(group, old, g), after @ change.numpy(), 0, 1e-12)
    assert torch.linalg.matrix_rank(change) == len(change)
    with pytest.raises(ValueError, match=r"subgroup|has no element"):
        both.Restrict(restrict.out_type, both.Old)


def test_gates_keep_the_whole_group():
    layers = load_sharing_runtime(spec("SO2", "trivial", "trivial + trivial + irrep(4)", 1))
    gate, g = layers.Gate(layers.L(1, 1).out_type), turn(0.3)
    x = torch.randn(3, 4, 1, 1, dtype=torch.float64)
    assert error(gate(gate.in_type.transform(x, g)), gate.out_type.transform(gate(x), g)) < 1e-12
    with pytest.raises(ValueError, match="irrep"):
        layers.MaxPool(gate.out_type)


@pytest.mark.parametrize("backend", ["numba", "triton"])
def test_back_ends_agree(backend, request):
    settings = torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, settings, "fp32_precision", settings.fp32_precision))
    settings.fp32_precision = "ieee"
    like = {"dtype": torch.float32, "device": TRITON_DEVICE if backend == "triton" else "cpu"}
    cls = load_sharing_runtime(spec("C8", "regular", "regular", 3)).L
    layer = build(cls, 2, 1, backend=backend, **like)
    x = torch.randn(1, 16, 3, 4, **like, requires_grad=True)
    direction, results = torch.randn_like(x[:, :8]), []
    for layer.backend in (backend, "torch"):
        y = layer(x)
        results.append([y, *torch.autograd.grad(y, [x, layer.weight], direction)])
    assert max(map(error, *results)) < 1e-5


def test_rings_can_be_chosen_and_aliases_are_dropped():
    def classes(size, **keys):
        layer = kernelgen.inspect(spec("C8", "trivial", "regular", size, **keys))["layers"]["L"]
        return [(c["radius"], c["width"], c["dimension"]) for c in layer["classes"]]

    assert classes(7) == [(0, 0, 1), (1, 0.6, 5), (2, 0.6, 7), (3, 0.4, 5)]
    assert classes(5, rings=[0, 1.5], widths=0.5, frequencies=1) == [(0, 0, 1), (1.5, 0.5, 3)]
    # C4 leaves 16 weights on the 8 outer taps, and C8 one at the centre. The rest are aliases.
    assert sum(c[2] for c in classes(3, rings=[0, 1, 1.5], frequencies=9)) == 17


def test_the_fingerprint_follows_the_rings():
    keys = [{}, {"widths": 0.4}, {"widths": 0.41}, {"rings": [0, 0.9]}, {"frequencies": 0}]
    prints = [compile_spec(spec("SO2", "E1", "E1", 3, **k)).plans[0].fingerprint for k in keys]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 4


@pytest.mark.parametrize(
    ("arguments", "keys", "message"),
    [
        (("C64", "trivial", "trivial", 3), {}, "The limit on Cn and Dn"),
        (("D19", "trivial", "trivial", 3), {}, "The limit on Cn and Dn"),
        (("SO(3)", "trivial", "trivial", 3), {}, "It needs 'dims: 3'"),
        (("SO2", "regular", "trivial", 3), {}, "SO2 is infinite"),
        (("SO2", "vectr", "trivial", 3), {}, "Did you mean 'vector'"),
        (("SO3", "irrep(9)", "trivial", 3), {}, "over the limit of 8"),
        (("O2", "irrep(0, 2)", "trivial", 3), {}, "irrep(1, 2)"),
        (("C8", "irrep(5)", "trivial", 3), {}, "frequencies up to 4"),
        (("SO2", "irrep(7)", "trivial", 3), {}, "higher 'frequencies'"),
        (("SO2", "vector^7", "vector^7", 1), {}, "unknowns, over the limit"),
        (("C3", "trivial", "trivial", [3, 5]), {}, "equal sides"),
        (("SO2", "trivial", "trivial", 33), {}, "over the limit of 31"),
        (("SO2", "trivial", "trivial", 5), {"rings": [2, 1]}, "must rise"),
        (("SO2", "trivial", "trivial", 5), {"rings": [9]}, "from 0 to 2.5"),
        (("SO2", "trivial", "trivial", 5), {"widths": [1, 1]}, "one for each ring: 0, 1, 2"),
        (("SO2", "trivial", "trivial", 5), {"frequencies": 99}, "from 0 to 32"),
        (("SO2", "own", "own", 1, {"own": [[[1]]]}), {}, "takes no matrices"),
        (("SO2", "trivial", "trivial", 3), {"group": "O2"}, "no subgroup of SO2"),
        (("SO2", "trivial", "trivial", 3), {"group": "D4"}, "no subgroup of SO2"),
        (("C8", "trivial", "trivial", 3), {"group": "SO2"}, "no subgroup of C8"),
        (("SO2", "trivial", "trivial", 3), {"group": "C4", "rings": [0]}, "needs no rings"),
    ],
)
def test_refusals(arguments, keys, message):
    with pytest.raises(SpecError, match=re.escape(message)):
        compile_spec(spec(*arguments, **keys))


def test_what_is_no_symmetry_is_refused():
    for group, g in (("C8", turn(0.3)), ("SO(2)", MIRROR), ("O2", 2 * MIRROR), ("O2", np.eye(3))):
        with pytest.raises(ValueError, match=r"has no element|orthogonal"):
            make(group, 0, 1, 1).in_type.representation(g)
    with pytest.raises(ValueError, match="dilation must be equal"):
        make("C3", 0, 1, 1, dilation=(1, 2), padding=0)


def test_stored_checkpoints_still_give_their_outputs():
    """The fixture is never written again: it holds every release to the first format."""
    folder = ROOT / "tests" / "stored"
    stored = torch.load(folder / "steerable_1.pt")
    for name, source in yaml.safe_load((folder / "steerable_1.yaml").read_text()).items():
        layer = load_sharing_runtime(source).L(1, 1, padding="valid", backend="torch").double()
        layer.load_state_dict(stored[name]["state"])
        assert error(layer(stored[name]["input"].double()), stored[name]["output"]) < 1e-12


def test_a_package_is_the_same_on_another_processor(tmp_path):
    """numpy and OpenBLAS are told to use the instructions of an old one."""
    spec = spec_of({"type": "grid", "group": "SO3", "dims": 3}, [("1o + 2e", "2e", 5)])
    (path := tmp_path / "spec.yaml").write_text(yaml.safe_dump({**spec, "name": "shells"}))
    kernelgen.build(path, tmp_path / "shells")
    newer = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
    command = "-m", "kernelgen", "build", path, "--output", tmp_path / "shells", "--check"
    python(*command, OPENBLAS_CORETYPE="Nehalem", NPY_DISABLE_CPU_FEATURES=newer)
