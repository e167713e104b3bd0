"""Layers of groupoids that a spec writes out."""

import copy
import io
import pickle
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from torch import nn

import kernelgen
from kernelgen.runtime.groupoid import sums, transport

from . import oracle
from .groupoid_oracle import Written, random_groupoid
from .helpers import CONV, ROOT, TRITON_DEVICE, error, load_sharing_runtime, make_layer

REGULAR = {"site": "regular", "bond": "regular"}
MIXED = {"site": "skew + regular", "bond": "trivial + vector"}
LONG = {"site": "regular + trivial + regular + skew + skew + regular + vector * vector"}
LATTICE = Written(
    {"site": "D4", "bond": "flip"},
    {
        "along": ("site", "bond", [("m", "1")]),
        "back": ("bond", "site", [("1", "m"), ("f", "1")]),
        "next": ("site", "site", [("r m", "m")]),
    },
    {
        "Lift": ({"site": "trivial"}, REGULAR),
        "Conv": (REGULAR, REGULAR),
        "Mix": (REGULAR, MIXED),
        "Long": (MIXED, LONG),
        "Cross": ({"site": "trivial"}, {"site": "pseudoscalar", "bond": "vector"}),
    },
)


@cache
def lattice():
    return load_sharing_runtime(LATTICE.spec())


def build(cls, *fields, **options):
    layer = cls(*fields or (2, 3), **{"dtype": torch.float64, "backend": "torch"} | options)
    if layer.bias is not None:
        nn.init.normal_(layer.bias)
    return layer


def noise(layer, counts, *lead):
    types = layer.in_types.items()
    return {n: torch.randn(*lead, counts[n], t.size).to(layer.weight) for n, t in types}


def flat(x):
    return torch.cat([x[name].flatten() for name in sorted(x)])


def example(name="Mix", **options):
    """Return a layer, an input, a structure that has edges of every class, and its arguments."""
    draws = (LATTICE.data(np.random.default_rng(seed)) for seed in range(99))
    data = next(d for d in draws if all(len(set(t)) > 1 for at in d[2:] for t in at.values()))
    layer = build(getattr(lattice(), name), **options)
    return layer, noise(layer, data[0]), lattice().prepare(*data), data


def oracle_error(written, package, layer, data):
    """Return the worst of the output and the gradients."""
    x = {name: rows.requires_grad_() for name, rows in noise(layer, data[0]).items()}
    y = flat(layer(x, package.prepare(*data, device=layer.weight.device)))
    exact = {name: rows.cpu().double() for name, rows in x.items()}
    weights = (p if p is None else p.cpu().double() for p in (layer.weight, layer.bias))
    expected = flat(written.apply(type(layer).__name__, exact, *weights, *data))
    inputs, direction = [*x.values(), *layer.parameters()], torch.randn_like(y)
    found, wanted = (
        torch.autograd.grad(out, inputs, direction.to(out), materialize_grads=True)
        for out in (y, expected)
    )
    return torch.tensor([*map(error, [y, *found], [expected, *wanted])]).max()


@pytest.mark.parametrize("name", LATTICE.layers)
def test_layers_follow_the_definition(name):
    layer = build(getattr(lattice(), name))
    for seed in range(4):
        data = LATTICE.data(np.random.default_rng(seed))
        assert oracle_error(LATTICE, lattice(), layer, data) < 1e-12


@pytest.mark.parametrize(
    ("seed", "backend"), [*product(range(10), ["torch"]), (1, "numba"), (3, "triton")]
)
def test_random_groupoids(seed, backend, request):
    launched = request.getfixturevalue("launched") if backend == "triton" else None
    written = random_groupoid(seed)
    package = load_sharing_runtime(written.spec())
    terms = {term.name: term.plan.dimension for term in package.L.plan.terms}
    assert [terms.get(c, 0) for c in (*written.nodes, *written.edges)] == written.dimensions("L")
    options = {"dtype": torch.float32, "device": TRITON_DEVICE} if backend == "triton" else {}
    layer, data = (
        build(package.L, backend=backend, **options),
        written.data(np.random.default_rng(1)),
    )
    with torch.backends.cudnn.flags(allow_tf32=False):
        assert oracle_error(written, package, layer, data) < (1e-5 if options else 1e-12)
    assert launched is None or any("adjoint" in kernel for kernel in launched)
    structure = package.prepare(*data, device=layer.weight.device)
    lines = layer.explain(noise(layer, data[0]), structure).splitlines()
    assert {line.split(": ")[1] for line in lines} == {backend}


def test_a_grid_written_out_is_the_grid():
    edges = {"side": ("p", "p", [("m", "m")]), "corner": ("p", "p", [("r m", "r m")])}
    written = Written({"p": "D4"}, edges, {"Conv": ("regular", "regular")})
    package, grid = load_sharing_runtime(written.spec()), make_layer(CONV, 2, 3, backend="torch")
    layer, indices, frames = build(package.Conv), {}, {}
    assert layer.weight.shape == grid.weight.shape == (3, 2, 72)
    layer.weight.data, layer.bias.data = grid.double().weight.data, grid.bias.data
    for name, offset in (("side", (1, 0)), ("corner", (1, 1))):
        taps = {tuple(g @ offset): g for g in oracle.elements("D4")}
        found = [
            ((5 * (i + a) + j + b, 5 * i + j), g)
            for i, j, ((a, b), g) in product(range(4), range(5), taps.items())
            if 0 <= i + a < 4 and 0 <= j + b < 5
        ]
        indices[name], frames[name] = np.array([e for e, _ in found]).T, [g for _, g in found]
    x = torch.randn(2, 16, 4, 5, dtype=torch.float64)
    y = layer(x.flatten(2).mT, package.prepare(20, indices, frames, frames))
    assert error(y.mT, grid(x).flatten(2)) < 1e-12
    (own, *others), spreads = layer.plan.terms, grid.plan.deviations
    scaled = [d / term.degree**0.5 for term in (own, *others) for d in term.deviations]
    assert scaled == pytest.approx(spreads)
    assert package.check_equivariance(
        layer, x[0].flatten(1).T, package.prepare(20, indices), verbose=False
    )
    assert package.BatchNorm(layer.out_type).double()(y[0]).shape == (20, 24)


@pytest.mark.parametrize("name", ["Mix", "Long"])
def test_frames_isomorphisms_and_numbers_do_not_matter(name):
    layer, x, structure, (counts, edges, *turns) = example(name)
    y, random, (ins, outs) = layer(x, structure), np.random.default_rng(0), LATTICE.layers[name]
    every = {n: np.array(oracle.elements(LATTICE.group(n))) for n in counts}
    frames = {n: every[n][random.integers(len(every[n]), size=k)] for n, k in counts.items()}
    numbers = {n: random.permutation(k) for n, k in counts.items()}

    def turned(z, feature):
        rhos = {n: np.array([LATTICE.rho(feature, n, g) for g in frames[n]]) for n in z}
        fields = {n: z[n].view(counts[n], -1, rhos[n].shape[1]) for n in z}
        return {n: (fields[n] @ torch.tensor(rhos[n]).mT).flatten(1) for n in z}

    def renumbered(z):
        return {n: rows[numbers[n].argsort()] for n, rows in z.items()}

    new_edges, new_turns = {}, ({}, {})
    for c, index in edges.items():
        *ends, pairs = LATTICE.automorphisms(c)
        choices = [pairs[i] for i in random.integers(len(pairs), size=index.shape[1])]
        new_edges[c] = np.stack([numbers[n][row] for n, row in zip(ends, index, strict=True)])
        for end, n in enumerate(ends):
            isomorphisms = every[n][turns[end][c]] @ np.array([pair[end] for pair in choices])
            new_turns[end][c] = frames[n][index[end]] @ isomorphisms
    moved, expected = renumbered(turned(x, ins)), flat(renumbered(turned(y, outs)))
    by_hand = lattice().prepare(counts, new_edges, *new_turns)
    for other in (by_hand, structure.transform(frames).relabel(numbers)):
        assert error(flat(layer(moved, other)), expected) < 1e-12
    assert error(flat(layer.in_type.transform(x, frames)), flat(turned(x, ins))) < 1e-12
    assert error(flat(layer(moved, structure)), expected) > 0.1


def test_elements_are_indices_matrices_or_words():
    matrices = lattice().Conv(1, 1).in_type["site"].elements
    for given in ([0, 1, 6], ["1", "r^-3", "r**2 * m"], [matrices[i].float() for i in (0, 1, 6)]):
        structure = lattice().prepare(
            {"site": 1}, {"next": [[0] * 3] * 2}, {"next": given}, {"next": "m"}
        )
        assert structure.edges["next"].at_source.tolist() == [0, 1, 6]
        assert structure.edges["next"].at_target.tolist() == [4] * 3


def test_batches_of_structures_and_of_tensors():
    layer, _, structure, data = example()
    parts = [structure, lattice().prepare({"site": 2}), structure.transform({"site": "r"})]
    xs = [noise(layer, part.num_nodes, 2) for part in parts]
    ys = [
        [layer({n: v[i] for n, v in x.items()}, s) for x, s in zip(xs, parts, strict=True)]
        for i in (0, 1)
    ]
    whole = lattice().batch(parts)
    y = layer({n: torch.cat([x[n] for x in xs], 1) for n in data[0]}, whole)
    expected = {n: torch.stack([torch.cat([z[n] for z in row]) for row in ys]) for n in y}
    assert error(flat(y), flat(expected)) < 1e-12
    assert whole.batch["bond"].bincount().tolist() == [data[0]["bond"], 0, data[0]["bond"]]
    assert layer(noise(layer, data[0], 0), structure)["site"].shape == (0, data[0]["site"], 30)


@pytest.mark.parametrize("name", ["Lift", "Mix", "Long"])
def test_the_ways_for_large_inputs(name, monkeypatch):
    for module in (sums, transport):
        monkeypatch.setattr(module, "_FEW_VALUES", 0)
    test_layers_follow_the_definition(name)
    if name == "Mix":
        test_batches_of_structures_and_of_tensors()
        test_derivatives_of_every_kind()


def test_messages_share_products():
    counts, index = {"site": 9, "bond": 9}, np.array([range(9), [0] * 9])
    turns = {"along": ["1", "r", "m"] * 3}, {"along": "f", "back": ["r", "r m", "r"] * 3}
    structure = lattice().prepare(counts, {"along": index, "back": index[::-1]}, *turns)
    lines = (layer := build(lattice().Conv)).explain(noise(layer, counts), structure).splitlines()
    assert [line.split(":")[0] for line in lines[2:]] == ["along, 1 rows", "back, 1 rows"]


def test_derivatives_of_every_kind():
    layer, x, structure, _ = example()

    def run(site, weight):
        arguments = x | {"site": site}, structure
        return flat(torch.func.functional_call(layer, {"weight": weight}, arguments))

    inputs = x["site"].requires_grad_(), layer.weight.detach().requires_grad_()
    assert torch.autograd.gradgradcheck(run, inputs, fast_mode=True)
    assert torch.autograd.gradcheck(run, inputs, fast_mode=True, check_forward_ad=True)
    sites = torch.randn(2, *x["site"].shape, dtype=torch.float64)
    assert error(torch.vmap(run, (0, None))(sites, inputs[1])[1], run(sites[1], inputs[1])) < 1e-12


def test_autocast_devices_and_pickles():
    layer, x, structure, _ = example(dtype=torch.float32)
    y = flat(layer(x, structure))
    with torch.autocast("cpu", torch.bfloat16):
        narrow = layer(x, structure)
    assert {rows.dtype for rows in narrow.values()} == {torch.bfloat16}
    assert error(flat(narrow), y) < 2e-2
    flat(narrow).sum().backward()
    twin, copied = pickle.loads(pickle.dumps((layer, structure)))
    assert torch.equal(flat(twin(x, copied)), y)
    assert pickle.loads(pickle.dumps(lattice().prepare)) is lattice().prepare
    torch.save(structure, file := io.BytesIO())
    on_meta = torch.load(io.BytesIO(file.getvalue()), map_location="meta", weights_only=False)
    assert on_meta.device == structure.to("meta").device == torch.device("meta")
    with pytest.raises(ValueError, match="expects a structure on cpu"):
        layer(x, on_meta)
    with torch.inference_mode():
        made_for_inference = copy.deepcopy(structure)
    flat(layer(x, made_for_inference)).sum().backward()


def test_initial_weights_keep_the_variance():
    layer, nodes, edges = lattice().Conv(24, 24, degree=6, backend="torch"), 300, 1800
    index = torch.stack([torch.randint(nodes, (edges,)), torch.arange(edges) % nodes])
    counts = dict.fromkeys(REGULAR, nodes)
    y = layer(noise(layer, counts), lattice().prepare(counts, dict.fromkeys(LATTICE.edges, index)))
    assert all(0.85 < rows.var() < 1.15 for rows in y.values())


class Network(nn.Module):
    def __init__(self, last="Conv"):
        super().__init__()
        package = lattice()
        self.embed, self.lift = nn.Linear(5, 2), package.Lift(2, 2)
        self.norms = nn.ModuleDict({n: package.BatchNorm(t) for n, t in self.lift.out_type.items()})
        self.last, self.act = getattr(package, last)(2, 2), nn.ReLU()
        self.pool = package.GroupPool(
            self.last.out_type["bond"], "max" if last == "Conv" else "norm"
        )

    def forward(self, x, structure):
        x = self.lift({"site": self.embed(x["site"])}, structure)
        x = self.last({n: self.norms[n](x[n]).relu() for n in reversed(x)}, structure)
        rows = self.pool(self.act(x["bond"]))
        return rows.new_zeros(2, rows.shape[1]).index_add(0, structure.batch["bond"], rows)


def test_whole_models_are_checked():
    layer, x, structure, _ = example()
    check = lattice().check_equivariance
    assert check(layer, dict(reversed(x.items())), structure, verbose=False)
    both = lattice().batch([structure, structure])
    raw = {"site": torch.randn(both.num_nodes["site"], 5)}
    assert check(Network(), raw, both, out_type="invariant", verbose=False)
    result = check(Network("Mix"), raw, both, verbose=False)
    assert not result
    assert "ReLU" in str(result)
    assert "a pointwise function" in " ".join(str(result).split())


def test_a_stored_checkpoint_gives_its_stored_output():
    stored = torch.load(ROOT / "tests" / "stored" / "groupoid_1.pt")
    package = load_sharing_runtime(ROOT / "tests" / "stored" / "groupoid_1.yaml")
    layer = build(package.Conv, 1, 2)
    layer.load_state_dict(stored["state"])
    y = layer(stored["input"], package.prepare(*stored["structure"]))
    assert error(flat(y), flat(stored["output"])) < 1e-12


def test_weights_of_another_class_are_refused():
    edges = dict.fromkeys("ab", ("n", "n", []))
    first, second = (
        load_sharing_runtime(Written({"n": "flip"}, e, {"L": ("vector", "vector")}).spec())
        for e in (edges, dict(reversed(edges.items())))
    )
    with pytest.raises(RuntimeError, match="saved under the basis"):
        second.L(1, 1).load_state_dict(first.L(1, 1).state_dict())
    with pytest.raises(ValueError, match="another groupoid"):
        second.L(1, 1)(torch.ones(1, 1), first.prepare(1))


def test_reports_pictures_and_trials(monkeypatch):
    from matplotlib import pyplot

    from kernelgen.trials import groupoids, verification

    report = kernelgen.inspect(LATTICE.spec())
    for name, layer in report["layers"].items():
        assert [c["dimension"] for c in layer["classes"]] == LATTICE.dimensions(name)
    assert [c["automorphisms"] for c in report["layers"]["Mix"]["classes"]] == [8, 2, 2, 4, 2]
    assert "(r m, m) leaves trivial unchanged" in report.kernel("Cross", "next").notes[0]
    assert "along" in report.html()
    layer, x, structure, _ = example()
    kernel = layer.dense_weight()["along"]
    own = layer.weight[0, 0, report.kernel("Mix", "along").weights()]
    basis = torch.tensor(report.kernel("Mix", "along").basis())
    assert error(kernel[:2, :8], torch.einsum("w,wab->ab", own, basis)) < 1e-12
    figure = lattice().draw_filters(layer, 0, 0)
    assert np.array_equal(figure.axes[2].images[0].get_array(), kernel[:2, :8].detach())
    pyplot.close(figure)
    plain = groupoids.PlainLayer(layer, structure)
    assert error(flat(plain(x, structure)), flat(layer(x, structure))) < 1e-12
    monkeypatch.setattr(
        groupoids, "race", lambda steps, *_: {k: len(f()) for k, f in steps.items()}
    )
    timings = groupoids.bench_groupoid_layers(lattice(), [type(layer)], [2], 2, 5, "cpu", "float32")
    assert timings.timings[0].error < 1e-5
    monkeypatch.setattr(
        verification, "_targets", lambda: [verification.Target("cpu", "torch", torch.float64)]
    )
    assert groupoids.verify_groupoid_layers(lattice(), [type(layer)])
    monkeypatch.setattr(lattice().Structure, "transform", lambda self, frames: self)
    assert not groupoids.verify_groupoid_layers(lattice(), [type(layer)])


def test_a_norm_asks_for_one_class():
    with pytest.raises(TypeError, match=r"one class of nodes, such as conv.out_type\['site'\]"):
        lattice().BatchNorm(lattice().Lift(1, 1).out_type)
