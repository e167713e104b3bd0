"""Groups by name and from generators, their features, and what a spec may not ask for."""

import numpy as np
import pytest
import torch
import yaml

import kernelgen
from kernelgen.algebra import named_groups
from kernelgen.algebra.exact import to_array
from kernelgen.domains import describe
from kernelgen.solver import solve
from kernelgen.spec import read_spec
from kernelgen.trials import benchmark, measuring
from kernelgen.trials.verification import verify_layers

from . import oracle
from .helpers import ROOT, error, load_sharing_runtime
from .lattices import SYMMETRIES, build, spec_of, turn

PAIRS = [
    ("trivial", "trivial"),
    ("trivial", "regular"),
    ("regular", "regular"),
    ("trivial", "vector"),
    ("vector", "vector"),
    ("trivial", "pseudoscalar"),
]
S3 = {"type": "group", "generators": {"r": [1, 2, 0], "m": [1, 0, 2]}}


def layers_of(domain, layers, **keys):
    return describe(read_spec(spec_of(domain, layers, **keys))).layers


def dimension(layer):
    try:
        return solve(layer).dimension
    except kernelgen.SpecError as refusal:
        return 0 if "no possible weights" in str(refusal) else None


def matrices(layer):
    star = layer.groupoid.star
    return np.array([to_array(layer.source.at(star.centre).matrix(g)) for g in star.group.elements])


@pytest.mark.parametrize(
    ("name", "size", "dimensions"),
    [
        ("reversal", 5, [3, 5, 10, 2, 3, 2]),
        ("C6", 3, [2, 7, 42, 2, 6, 2]),
        ("D6", 3, [2, 7, 84, 1, 3, 0]),
        ("O", 3, [4, 27, 648, 3, 12, 4]),
        ("I", None, [1, 1, 60, 0, 1, 1]),
    ],
)
def test_dimensions(name, size, dimensions):
    layers = layers_of(SYMMETRIES[name][0], [(*pair, size) for pair in PAIRS])
    assert [dimension(layer) for layer in layers] == dimensions


def test_the_icosahedron_has_an_invariant_of_degree_six_that_the_sphere_lacks():
    powers = [(f"vector^{k - k // 2}", f"vector^{k // 2}", None) for k in range(2, 7)]
    layers = layers_of(SYMMETRIES["I"][0], [*powers, ("vector^4", "trivial", None)])
    assert [dimension(layer) for layer in layers] == [1, 1, 3, 6, 16, 3]


NAMED = [
    *[({"type": "grid", "dims": 3, "group": name}, None) for name in named_groups.CUBIC],
    *[({"type": "grid", "lattice": "hexagonal", "group": n}, None) for n in named_groups.HEXAGONAL],
    *[
        ({"type": "group", "group": n}, k)
        for n, k in {"I": 60, "Ih": 120, "C7": 7, "D5": 10}.items()
    ],
]


@pytest.mark.parametrize(("domain", "order"), NAMED, ids=lambda value: str(value)[-14:])
def test_named_irreps_are_all_there_and_all_different(domain, order):
    (layer,) = layers_of(domain, [("trivial", "trivial", 1 if order is None else None)])
    star = layer.groupoid.star
    assert len(star.group) == (order or len(star.group))
    characters = np.array(
        [[to_array(irrep.matrix(g)).trace() for g in star.group.elements] for irrep in star.irreps]
    )
    products = characters @ characters.T / len(star.group)
    assert np.allclose(products, np.diag(products.diagonal()))
    assert np.isclose((characters[:, 0] ** 2 / products.diagonal()).sum(), len(star.group))
    assert len({irrep.name for irrep in star.irreps}) == len(star.irreps)


@pytest.mark.parametrize(
    ("group", "vector", "pseudoscalar"),
    [
        ("Oh", "T1u", "A1u"),
        ("O", "T1", "A1"),
        ("Td", "T2", "A2"),
        ("Th", "Tu", "Au"),
        ("D4h", "A2u + Eu", "A1u"),
        ("D2h", "B1u + B2u + B3u", "Au"),
        ("C4v", "A1 + E", "A2"),
        ("D2d", "B2 + E", "B1"),
    ],
)
def test_irreps_have_the_names_of_the_character_tables(group, vector, pseudoscalar):
    sums = f"{vector} + {pseudoscalar}", "vector + pseudoscalar"
    named, plain = layers_of({"type": "grid", "dims": 3, "group": group}, [(s, s, 1) for s in sums])
    assert np.array_equal(matrices(named), matrices(plain))


def test_the_cube_has_its_25_kinds_of_point_group():
    orders = [
        len(layers_of(domain, [("trivial", "trivial", 1)])[0].groupoid.star.group)
        for domain, _ in NAMED[:25]
    ]
    assert orders == [
        1,
        2,
        2,
        2,
        4,
        4,
        4,
        8,
        4,
        4,
        8,
        8,
        8,
        8,
        16,
        3,
        6,
        6,
        6,
        12,
        12,
        24,
        24,
        24,
        48,
    ]


@pytest.mark.parametrize(
    ("name", "order", "pairs"), [("S4", 24, 15), ("A4", 12, 22), ("A5", 60, 16), ("S6", 720, 15)]
)
def test_symmetric_and_alternating_groups(name, order, pairs):
    (layer,) = layers_of({"type": "group", "group": name}, [("vector^2", "vector^2", None)])
    assert (len(layer.groupoid.star.group), dimension(layer)) == (order, pairs)


def test_a_group_too_large_to_plan_runs_in_a_subgroup():
    spec = spec_of({"type": "group", "group": "S6"}, [("vector", "vector * vector", None)])
    layer = load_sharing_runtime(spec).L0(2, 3, backend="numba", dtype=torch.float64)
    x, order = torch.randn(4, 2, 6, dtype=torch.float64), torch.randperm(6)
    y, moved = (layer(z.flatten(1)).view(4, 3, 6, 6) for z in (x, x[..., order]))
    assert error(moved, y[..., order, :][..., order]) < 1e-12
    assert "subgroup of order 8" in layer.explain(x.flatten(1))


def test_the_quaternions_have_an_irrep_with_four_maps():
    i = [[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, -1], [0, 0, 1, 0]]
    j = [[0, 0, -1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, -1, 0, 0]]
    spec = spec_of({"type": "group", "generators": [i, j]}, [("vector", "vector + regular", None)])
    layer = load_sharing_runtime(spec).L0(2, 2, bias=False, backend="numba", dtype=torch.float64)
    kind = oracle.Generated([i, j]), "vector", "vector + regular", ()
    x = torch.randn(3, 8, dtype=torch.float64)
    assert layer.weight.shape[2] == 8
    assert error(layer(x), oracle.convolve(kind, x, layer.weight, None)) < 1e-12


def test_own_matrices_may_mix_roots_and_are_given_in_any_form():
    turn = [["cos(2*pi/3)", "-sin(2*pi/3)"], ["sqrt(3)/2", -0.5]]
    skew = [["-1/2", "-sqrt(6)/2"], ["sqrt(3/8)", "-1/2"]]  # the same, with an axis stretched
    features = {
        "plane": {"m": [[1, 0], [0, -1]], "r": turn},
        "stretched": [skew, [[1, 0], [0, -1]]],
        "sign": [1, -1],
        "again": [[1, 2, 0], [2, 1, 3]],
        "both": "plane + sign",
    }
    pairs = [("plane", "stretched"), ("both * sign", "again"), ("2 * sign", "pseudoscalar")]
    layers = layers_of(S3, [(*pair, None) for pair in pairs], features=features)
    assert [dimension(layer) for layer in layers] == [1, 2, 2]
    (basis,) = solve(layers[0]).bases.values()
    assert np.allclose(to_array(basis), [[1, 0, 0, 0.5**0.5]], atol=1e-15)


def test_conjugate_fields_do_not_mix():
    for sign in "+-":
        root = f"sqrt(3 {sign} sqrt(2))"
        features = {"swap": [[[0, root], [f"1/{root}", 0]]]}
        (layer,) = layers_of(
            {"type": "group", "group": "C2"}, [("swap", "trivial", None)], features=features
        )
        assert np.isclose(
            matrices(layer)[1, 0, 1], (3 + float(f"{sign}1") * 2**0.5) ** 0.5, atol=1e-15
        )


def test_quotients_by_name_and_by_generators():
    names = ["quotient(D1)", "quotient(m)", "quotient(r^2, r m)", "quotient(C4)", "quotient(1)"]
    layers = layers_of({"type": "grid", "group": "D4"}, [(n, n, 1) for n in [*names, "regular"]])
    found = [matrices(layer) for layer in layers]
    assert [len(each[0]) for each in found] == [4, 4, 2, 2, 8, 8]
    assert np.array_equal(found[0], found[1])
    assert np.array_equal(found[4], found[5])
    assert found[2][:, 0, 0].tolist() == [1, 0, 1, 0, 0, 1, 0, 1]


def test_generators_give_the_named_group_s_basis():
    def fingerprint(domain):
        report = kernelgen.inspect(spec_of({"type": "grid", **domain}, [("regular", "vector", 3)]))
        return report["layers"]["L0"]["fingerprint"]

    assert fingerprint({"generators": [[0, -1], [1, 0]]}) == fingerprint({"group": "C4"})
    assert fingerprint({"generators": [[[-1]]]}) == fingerprint({"group": "D1", "dims": 1})
    hexagon = {"lattice": "hexagonal"}
    assert fingerprint({"generators": {"r": [[0, -1], [1, 1]]}, **hexagon}) == fingerprint(
        {"group": "C6", **hexagon}
    )


def test_a_layer_may_keep_only_a_subgroup():
    spec = spec_of({"type": "grid", "group": "D4"}, [("regular", "regular", 3)] * 3)
    spec["layers"]["L1"]["group"], spec["layers"]["L2"]["group"] = "C4", "r^2, m"
    layers = kernelgen.inspect(spec)["layers"].values()
    assert [(layer["group"], layer["dimension"]) for layer in layers] == [
        ("D4", 72),
        ("C4", 36),
        ("<r^2, m>", 36),
    ]


def grid(**keys):
    return {"type": "grid", **keys}


def group(**keys):
    return {"type": "group", **keys}


ROUGH = [[0.7071, -0.7071], [0.7071, 0.7071]]
ROOTS = [[f"sqrt({p})" for p in row] for row in ([2, 3, 5], [7, 11, 13], [17, 19, 23])]


@pytest.mark.parametrize(
    ("domain", "layer", "features", "words"),
    [
        (S3, "own", {"own": [-1, 1]}, "r^3 = 1 holds"),
        (S3, "own", {"own": [[1, 2, 0], [0, 1, 2]]}, "no representation: "),
        (S3, "own", {"own": [1]}, "one matrix for each generator (r, m), found 1"),
        (S3, "own", {"own": [[[1, 0]], [[1]]]}, "must be square"),
        (S3, "own", {"own": [[1, 1], [0, 1]]}, "a permutation that lists each"),
        (S3, "own", {"own": [[["__import__('os')"]], 1]}, "expected an exact number"),
        (S3, "own", {"own": [[["9**9**9"]], 1]}, "expected an exact number"),
        (S3, "own", {"own": [[["1e999999999"]], 1]}, "plain digits"),
        (S3, "own", {"own": [[["sqrt(-1)"]], 1]}, "matrices are real"),
        (S3, "own", {"own": [[["1/(1 - 1)"]], 1]}, "divides by zero"),
        (S3, "own", {"own": [[["pi"]], 1]}, "part of an angle"),
        (S3, "own", {"own": [[["cos(1)"]], 1]}, "k*pi/n"),
        (S3, "own", {"own": [ROOTS, ROOTS]}, "degree over 16"),
        (S3, "own", {"own": "own + trivial"}, "unknown feature 'own'"),
        (S3, "own", {'a"b': "trivial"}, "no Python identifier"),
        (S3, "vector^7", None, "over 1024 components"),
        (S3, "trivial^99", None, "over 12 factors"),
        (S3, "quotient(x)", None, "a product of the generators (r, m)"),
        (group(group="C8"), "own", {"own": [ROUGH]}, "write sqrt(2)/2"),
        (group(generators=[ROUGH]), "trivial", None, "write sqrt(2)/2"),
        (group(generators=[[[1, 1], [0, 1]]]), "trivial", None, "infinite, or has over 1,024"),
        (group(generators=[[["3/5", "-4/5"], ["4/5", "3/5"]]]), "trivial", None, "infinite"),
        (group(generators=[[["1/2"]]]), "trivial", None, "infinite"),
        (group(generators=[[[1, 0], [0, 0]]]), "trivial", None, "has no inverse"),
        (group(group="S7"), "trivial", None, "over 1,024 elements"),
        (group(group="S99"), "trivial", None, "over 1,024 elements"),
        (group(group="C97"), "trivial", None, "degree over 16"),
        (group(group="S6"), "regular + vector", None, "over the limit of 524,288"),
        (group(group="Q"), "trivial", None, "Ih, Cn, Dn, Sn, An"),
        (group(group="C4", generators=[[1, 0]]), "trivial", None, "both 'group' and 'generators'"),
        (group(group="D4"), "quotient(C3)", None, "C3 is no subgroup of D4"),
        (grid(group="Oh"), "trivial", None, "It needs 'dims: 3'"),
        (grid(generators=[[0, -1], [1, 1]]), "trivial", None, "It needs 'lattice: hexagonal'"),
        (grid(generators=[[1, 1], [0, 1]]), "trivial", None, "an infinite group"),
        (grid(group="D6", lattice="hexagonal", dims=3), "trivial", None, "has 2 axes"),
        (grid(group="D4"), "dna", None, "unknown feature 'dna'"),
        ({"type": "icosahedral"}, "regular", {"own": "regular"}, "Remove the key"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_refusal_names_its_cause(domain, layer, features, words):
    size = None if domain["type"] == "group" else 3
    spec = spec_of(domain, [(layer, layer, size)], **({"features": features} if features else {}))
    with pytest.raises(kernelgen.SpecError) as caught:
        kernelgen.inspect(spec)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("domain", "size", "words"),
    [
        (grid(group="Oh", dims=3), 17, "from 1 to 15"),
        (grid(group="Oh", dims=3), 7, "over the limit of 524,288"),
        (grid(group="C6", lattice="hexagonal"), 4, "3 for 7 taps"),
        (grid(group="C4", dims=3), [3, 3, 5], "swaps the axes"),
    ],
)
def test_a_stencil_that_is_huge_or_unfit_is_refused(domain, size, words):
    with pytest.raises(kernelgen.SpecError, match=words):
        kernelgen.inspect(spec_of(domain, [("regular", "regular", size)]))


def test_stored_checkpoints_still_give_their_outputs():
    """The fixtures are never written again: they hold every release to the first format."""
    folder = ROOT / "tests" / "stored"
    specs = yaml.safe_load((folder / "lattices_1.yaml").read_text())
    for name, stored in torch.load(folder / "lattices_1.pt").items():
        layer = build(load_sharing_runtime(specs[name]).L, 1, 1, backend="torch")
        layer.load_state_dict(stored["state"])
        assert error(layer(stored["input"]), stored["output"]) < 1e-12


@pytest.mark.parametrize(
    ("name", "layer", "baseline"),
    [
        ("reversal", ("dna", "regular", 4), "conv1d"),
        ("C3", ("trivial", "regular", 3), "conv2d"),
        ("T", ("trivial", "vector", 2), "conv3d"),
        ("C5", ("regular", "vector", None), "linear"),
    ],
)
def test_verify_and_bench(name, layer, baseline, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr(measuring, "_LEAST_ROUNDS", 1)
    cls = load_sharing_runtime(spec_of(SYMMETRIES[name][0], [layer])).L0
    assert verify_layers([cls]).passed
    monkeypatch.setattr(benchmark.time_layer, "__defaults__", (0,))
    result = benchmark.bench_layers([cls], [2], 2, 4, "cpu", "float32")
    assert f"vs {baseline}" in str(result)
    assert result.timings[0].error < 1e-5


def test_a_planar_irrep_turns_with_its_frequency():
    layers = layers_of(group(group="D8"), [(f"E{k}", "regular", None) for k in (1, 2, 3)])
    for k, layer in enumerate(layers, 1):
        assert np.allclose(matrices(layer)[[1, 8]], [turn(8 / k), np.diag([1, -1])])


def test_a_subgroup_s_quotients_name_the_spec_s_generators():
    def source(quotient):
        spec = spec_of({"type": "grid", "group": "D4"}, [(quotient, "trivial", 1)])
        spec["layers"]["L0"]["group"] = "m, r^2"
        return matrices(describe(read_spec(spec)).layers[0])

    # The elements are 1, m, r^2 and m r^2.
    assert source("quotient(m)")[:, 0, 0].tolist() == [1, 1, 0, 0]
    assert source("quotient(r^2)")[:, 0, 0].tolist() == [1, 0, 1, 0]
    with pytest.raises(kernelgen.SpecError, match=r"'r' is not in <m, r\^2>"):
        source("quotient(r)")
    with pytest.raises(kernelgen.SpecError, match="17 generators, over the limit of 16"):
        source(f"quotient({'m,' * 16}m)")


def test_a_name_that_hides_a_standard_one_does_so_in_products():
    features = {"pair": "vector * vector", "vector": "trivial"}
    layers = [("vector * vector", "trivial", None), ("pair", "trivial", None)]
    assert [len(matrices(each)[0]) for each in layers_of(S3, layers, features=features)] == [1, 9]


@pytest.mark.parametrize("order", [11, 32, 64])
def test_a_turn_s_sine_and_cosine_share_a_field(order):
    (layer,) = layers_of({"type": "group", "group": f"C{order}"}, [("vector", "vector", None)])
    assert np.allclose(matrices(layer)[1], turn(order), rtol=0, atol=1e-15)
