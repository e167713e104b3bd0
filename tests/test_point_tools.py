"""What surrounds the layers of points: the commands, the check, the pictures and e3nn."""

import json

import numpy as np
import pytest
import torch
from e3nn import o3
from e3nn.nn import FullyConnectedNet
from matplotlib import pyplot
from torch import nn

import kernelgen
from kernelgen.pipeline import compile_spec
from kernelgen.report.framed import FramedReport
from kernelgen.trials import points as trials
from kernelgen.trials import verification
from kernelgen.trials.plain_points import PlainLayer

from . import point_oracle
from .helpers import error
from .point_helpers import CONV, KINDS, cloud, derivatives, make, package, point_spec

kinds = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: " ".join(kind[:2]))


def applied(layer, vector):
    """Return [radial feature, out, in] of a layer with one field."""
    size, count = layer.in_type.size, layer.radial_features
    x = torch.eye(size).double().repeat(count, 1)
    radial = torch.eye(count).double().repeat_interleave(size, 0)
    y = layer(x, torch.arange(len(x)).expand(2, -1), vector.expand(len(x), -1), radial)
    return y.view(count, size, -1).mT


@kinds
def test_the_displayed_pattern_is_what_the_layer_applies(kind):
    report, axes = kernelgen.inspect(point_spec(*kind)), int(kind[0][-1])
    layer = make(kind, 1, 1, 2, mixing="none", backend="torch")
    along = torch.eye(axes).double()[axes - 2]
    for name, vector in (("edge", along), ("no length", 0 * along)):
        shown = report.kernel("L", name)
        weights = layer.weight[shown.weights(), :, 0]
        expected = torch.einsum("wr,woi->roi", weights, torch.from_numpy(shown.basis()))
        assert error(applied(layer, vector), expected) < 1e-12
    data = report["layers"]["L"]
    assert data["dimension"] == point_oracle.dimension(*kind) == data["classes"][0]["dimension"]
    assert data["dimension"] == sum(each["dimension"] for each in data["classes"])
    assert data.get("paths", data["dimension"]) == data["dimension"]


def test_the_report_names_groups_components_and_zeros(run, tmp_path):
    (tmp_path / "spec.yaml").write_text(json.dumps(point_spec("O3", "0e + 1o", "0o + 1o")))
    code, text, _ = run("inspect", "spec.yaml")
    assert code == 0
    assert all(part in text for part in ("O(2)", "1o:+1", "0e -> 0o is zero", "tensor product"))
    data = json.loads(run("inspect", "spec.yaml", "--json", "--html=a.html", "--image=a.svg")[1])
    assert [c["kind"] for c in data["layers"]["L"]["classes"]] == ["edge", "node"]
    assert data["layers"]["L"]["classes"][1]["kept_dimension"] == 1
    assert "1o:+1" in (tmp_path / "a.html").read_text()
    assert (tmp_path / "a.svg").stat().st_size


def test_a_mesh_counts_the_weights_of_its_nodes_too():
    compilation = compile_spec(point_spec("O2", "0 + 1", "0 + 1"))
    object.__setattr__(compilation.model, "domain", "mesh")
    report = FramedReport(compilation, ["L"])
    data = report["layers"]["L"]
    assert [c["automorphisms"] for c in data["classes"]] == ["infinite", 2]
    assert (data["dimension"], report.kernel("L", "self").weights()) == (7, [0, 1])


def test_verify_passes_and_finds_a_fault(monkeypatch):
    target = verification.Target("cpu", "torch", torch.float32)
    monkeypatch.setattr(verification, "_targets", lambda: [target])
    assert kernelgen.verify(point_spec("O3", "0e + 1o", "1o")).passed

    class Bent(package(CONV).L):
        def forward(self, x, edge_index, vectors, radial):
            return super().forward(x, edge_index, vectors + 1e-3, radial)

    assert not trials.verify_point_layers([Bent]).passed


@kinds
def test_the_baseline_is_the_same_function(kind):
    layer = make(kind, 3, 2, 4, backend="torch")
    inputs = cloud(layer)
    assert error(PlainLayer(package(kind), layer)(*inputs), layer(*inputs)) < 1e-12


def test_bench(monkeypatch):
    monkeypatch.setattr(trials, "race", lambda steps, device: {k: len(steps[k]()) for k in steps})
    monkeypatch.setattr("kernelgen.runtime.backends._HAS_NUMBA", False)
    loaded = package(CONV)
    (timing,) = trials.bench_point_layers(loaded, [loaded.L], [2], 2, 4, "cpu", "float32").timings
    assert (timing.in_channels, timing.inference) == (18, 8)
    assert 0 < timing.error < 1e-5
    with pytest.raises(kernelgen.KernelgenError, match="over 2\\^31"):
        kernelgen.bench(point_spec("O3", "0e + 1o", "1o"), size=10**9)


def test_filters_are_drawn_as_the_layer_applies_them():
    layer, draw = make(CONV, 1, 1, 2, backend="torch"), package(CONV).draw_filters
    drawn = np.array([axes.images[0].get_array() for axes in draw(layer).axes[:2]])
    assert error(torch.tensor(drawn), applied(layer, torch.eye(3).double()[1])) < 1e-12
    uneven = make(CONV, [3, 1, 2], 4, 2, message="gated")
    figure = draw(uneven, 3, [0, 2], radial=[[1.0, 2]])
    assert figure.axes[0].images[0].get_array().shape == (9, 2 + 3 + 5)
    assert uneven.message == "gated"
    with pytest.raises(ValueError, match="radial must be"):
        draw(layer, radial=torch.ones(3))
    pyplot.close("all")


class Potential(nn.Module):
    """Takes one-hot species, which have as many columns as positions do."""

    def __init__(self, between=None, bend=None):
        super().__init__()
        self.embed, self.between, self.bend = nn.Linear(3, 2), between or nn.Identity(), bend
        self.first, self.second = (make(CONV, 2, 2, 2, dtype=torch.float32) for _ in range(2))

    def forward(self, species, positions, batch, edge_index=None, cell=None, images=None):
        if edge_index is None:
            is_edge = (batch[:, None] == batch) & ~torch.eye(len(batch), dtype=torch.bool)
            edge_index = is_edge.nonzero().T
        vectors = positions[edge_index[0]] - positions[edge_index[1]]
        vectors = vectors if cell is None else vectors + images @ cell
        vectors = self.bend(vectors, positions, edge_index) if self.bend else vectors
        edges = package(CONV).prepare(edge_index, vectors)
        radial = (vectors.norm(dim=1, keepdim=True) * torch.tensor([1, 2])).sin()
        x = nn.functional.pad(self.embed(species), [0, 16])
        x = self.second(self.between(self.first(x, edges, radial)), edges, radial)
        energy = torch.zeros(2).index_add(0, batch, x[:, 0])
        return energy, -torch.autograd.grad(energy.sum(), positions, create_graph=True)[0]


def check(model, *extra, **options):
    species, batch = torch.eye(3)[[0, 1, 2, 2, 0, 1]], torch.tensor([0, 0, 0, 0, 1, 1])
    inputs = species, torch.randn(6, 3, requires_grad=True), batch, *extra
    options |= {"verbose": False, "training": False}
    return package(CONV).check_equivariance(model, *inputs, **options)


EDGES = torch.tensor([[0, 1, 2, 3, 4, 5, 1], [1, 2, 3, 0, 5, 4, 3]])


def test_the_check_passes_energies_and_forces():
    linear = o3.Linear("2x0e+2x1o+2x2e", "2x0e+2x1o+2x2e")
    periodic = EDGES, torch.randn(3, 3), torch.randint(-1, 2, (7, 3)).float()
    for model, extra in ((Potential(), ()), (Potential(linear), [EDGES]), (Potential(), periodic)):
        result = check(model, *extra)
        assert [row.moves_as for row in result.outputs] == ["invariant", "vectors"], str(result)
        assert result
    assert not check(Potential(), EDGES, out_type=["invariant", "scalars"])


@pytest.mark.parametrize(
    ("options", "culprit"),
    [
        ({"between": nn.ReLU()}, "ReLU"),
        ({"bend": lambda v, p, e: v * torch.tensor([1, 1, 2])}, "mul"),
        ({"bend": lambda v, p, e: torch.add(v, p[e[0]], alpha=0.1)}, "add"),
        ({"between": lambda x: x.cumsum(0)}, "cumsum"),
    ],
    ids=["pointwise", "axes", "shifts", "numbers"],
)
def test_the_check_names_the_fault(options, culprit):
    result = check(Potential(**options), EDGES)
    assert result.culprit.name == culprit, str(result)


@pytest.mark.parametrize("kind", [CONV, KINDS[3]], ids=["O3", "O2"])
def test_the_check_takes_edge_vectors_and_prepared_edges(kind):
    layer, tools = make(kind, 2, 2, 3, dtype=torch.float32), package(kind)
    x, edge_index, vectors, radial = cloud(layer, nodes=5, edges=5)
    for edges in ((edge_index, vectors), [tools.prepare(edge_index, vectors)]):
        result = tools.check_equivariance(layer, x, *edges, radial, verbose=False)
        assert result, str(result)
        assert result.error < 1e-12


@pytest.fixture
def _float64(eager_e3nn):
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def convolution(group, source, target, modes, **options):
    """Return (product, harmonics, radial), with every path. `modes` take turns."""
    source, target = o3.Irreps(source), o3.Irreps(target)
    filters = o3.Irreps.spherical_harmonics(source.lmax + target.lmax, -1 if group == "O3" else 1)
    paths = [
        (i, f, j, modes[(i + f) % len(modes)], True)
        for i, (m, a) in enumerate(source)
        for f, (_, b) in enumerate(filters)
        for j, (n, c) in enumerate(target)
        if c in a * b and (m == n or modes == ["uvw"])
    ]
    options = {"shared_weights": False, "internal_weights": False} | options
    product = o3.TensorProduct(source, filters, target, paths, **options)
    harmonics = o3.SphericalHarmonics(filters, True, "component")
    return product, harmonics, FullyConnectedNet([3, product.weight_numel]).layer0


def layer_for(group, source, target, **keys):
    kind = group, *(" + ".join(str(ir) for _, ir in o3.Irreps(end)) for end in (source, target))
    return package(kind, **keys)


LADDER = "2x0e + 2x1o + 2x2e"


@pytest.mark.usefixtures("_float64")
@pytest.mark.parametrize(
    ("group", "source", "target", "modes", "mixing"),
    [
        ("O3", f"{LADDER} + 2x3o + 2x4e", f"{LADDER} + 2x3o + 2x4e", ["uvu"], "none"),
        ("O3", "2x1e + 1x0o + 3x1o", "2x3o + 3x0e + 1x1e", ["uvw"], "full"),
        ("O3", "3x0e + 2x1o + 2x2e", "3x0e + 2x1o + 2x2e", ["uvu"], "nodes"),
        ("O3", LADDER, LADDER, ["uvu", "uvw"], "full"),
        ("SO3", "2x0e + 2x1e + 2x4e", "2x1e + 2x4e", ["uvu"], "none"),
        ("SO3", "2x0e + 2x1e + 2x4e", "3x1e + 3x4e", ["uvw"], "full"),
    ],
)
def test_converted_weights_give_the_derivatives_of_e3nn(group, source, target, modes, mixing):
    product, harmonics, last = convolution(group, source, target, modes)
    tools = layer_for(group, source, target)
    layer = tools.from_e3nn(tools.L, product, harmonics, last, backend="torch")
    assert layer.mixing == mixing
    assert o3.Irreps(layer.out_type.irreps) == product.irreps_out
    x, edge_index, *rest = cloud(layer)

    def theirs(x, vectors, radial):
        messages = product(x[edge_index[0]], harmonics(vectors), last(radial))
        return x.new_zeros(len(x), messages.shape[1]).index_add(0, edge_index[1], messages)

    found = derivatives(lambda x, *rest: layer(x, edge_index, *rest), [x, *rest])
    assert max(map(error, found, derivatives(theirs, [x, *rest]))) < 1e-10


@pytest.mark.usefixtures("_float64")
def test_what_is_not_in_our_space_is_refused():
    product, harmonics, last = convolution("O3", LADDER, LADDER, ["uvu"])
    tools, matrix = package(CONV), last.weight
    pseudo = o3.FullyConnectedTensorProduct(LADDER, "1e", LADDER, shared_weights=False)
    outer = o3.TensorProduct(LADDER, "0e", LADDER, [(0, 0, 0, "uvu", False)], shared_weights=False)
    first = o3.SphericalHarmonics(1, True)
    cases = {
        "max_m cuts it": (package(CONV, max_m=1).L, product, harmonics, matrix),
        "its input is": (package(KINDS[1]).L, product, harmonics, matrix),
        "works in space": (package(KINDS[3]).L, product, harmonics, matrix),
        "normalize=True": (tools.L, product, o3.SphericalHarmonics([*range(5)], False), matrix),
        "expects harmonics of": (tools.L, product, first, matrix),
        "has a bias": (tools.L, product, harmonics, nn.Linear(3, product.weight_numel)),
        r"matrix \[features, 28\]": (tools.L, product, harmonics, matrix.T),
        "1o x 1e -> 1o is not": (tools.L, pseudo, first, torch.ones(1, pseudo.weight_numel)),
        "without weights": (tools.L, outer, harmonics, matrix),
        "share its weights": (
            tools.L,
            o3.FullyConnectedTensorProduct(LADDER, "0e", LADDER),
            first,
            0,
        ),
    }
    for reason, arguments in cases.items():
        with pytest.raises(ValueError, match=reason):
            tools.from_e3nn(*arguments)
