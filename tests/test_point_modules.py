"""Layers of points as torch modules: bad input, saving, transforms, and real structures."""

import copy
import pickle
import re
import sys
import sysconfig

import ase.io
import pytest
import torch
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.collections import g2
from ase.neighborlist import neighbor_list
from torch import nn
from torch.autograd import forward_ad
from torch_geometric.data import Batch

import kernelgen
from examples import force_field

from .helpers import ROOT, error, load_sharing_runtime, python
from .point_helpers import CONV, KINDS, cloud, make, package, point_spec, symmetry_error

EXACT = 1e-12


@pytest.fixture(params=["nodes", "full"])
def layer(request):
    return make(CONV, [3, 2, 1], 2, 4, mixing=request.param, backend="torch")


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        (("O4", "0e", "0e"), {}, "O3"),
        (("O3", "regular", "0e"), {}, "unknown feature 'regular'"),
        (("O3", "16x0e", "0e"), {}, "a spec has no widths"),
        (("O3", "9o", "0e"), {}, "over the limit of 8"),
        (("O3", " + ".join(["8e"] * 8), "0e"), {}, "over 128 components"),
        (("O3", "0e", "0o"), {}, "no possible weights"),
        (("O3", "1o", "1e"), {"max_m": 0}, "Raise max_m"),
        (("O3", "1o", "1o"), {"max_m": -1}, "-1"),
        (("O2", "1e", "0"), {}, "the same irrep"),
        (("O2", "1", "1"), {"max_m": 1}, "max_m"),
    ],
)
def test_bad_specs(kind, keys, message):
    with pytest.raises(kernelgen.SpecError, match=message):
        kernelgen.inspect(point_spec(*kind, **keys))


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ((0, 1, 1), {}, "in_fields must be at least 1"),
        ((1, [1, 2], 1), {}, "one for each of 0e"),
        (("3x0e", 1, 1), {}, "in_fields must be one number"),
        ((1, 1, 2.0), {}, "radial_features must be a whole number"),
        ((1, 2, 1), {"mixing": "none"}, "all widths must be equal"),
        ((1, 1, 1), {"mixing": "uvu"}, "mixing must be one of"),
        ((1, 1, 1), {"message": nn.ReLU()}, "would break"),
        ((1, 1, 1), {"message": "relu"}, "message must be"),
        ((1, 1, 1), {"backend": "cuda"}, "backend must be one of"),
    ],
)
def test_bad_settings(sizes, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(CONV, *sizes, **options)


def test_bad_inputs():
    layer = make(CONV, 2, 2, 3)
    x, edges, vectors, radial = cloud(layer)
    prepared, flat = package(CONV).prepare(edges, vectors), package(KINDS[3]).prepare
    cases = {
        "18 channels": (x[:, 1:], edges, vectors, radial),
        "Join a batch": (x[None], edges, vectors, radial),
        "nodes that edge_index names": (x, edges + 5, vectors, radial),
        "negative index": (x, edges - 5, vectors, radial),
        r"\[2, edges\]": (x, edges.T, vectors, radial),
        "whole numbers, got torch.float32": (x, edges.float(), vectors, radial),
        "whole numbers, got torch.complex64": (x, edges.cfloat(), vectors, radial),
        "edge_index must be a torch.Tensor": (x, edges.tolist(), vectors, radial),
        "vectors must be floats": (x, edges, vectors[:, :2], radial),
        "vectors must be a torch.Tensor": (x, edges),
        "radial features of shape": (x, edges, vectors, radial[1:]),
        "got NoneType": (x, prepared),
        "like its weights": (x, edges, vectors.float(), radial),
        "where its weights are": (x.to("meta"), edges, vectors, radial),
        r"or \(x, prepared, radial\)": (x, prepared, vectors, radial),
        "its own package": (x, flat(edges, vectors[:, :2]), radial),
    }
    for message, inputs in cases.items():
        with pytest.raises((ValueError, TypeError, IndexError), match=message):
            layer(*inputs)


def test_a_vector_that_is_not_finite_spoils_only_its_target(layer):
    x, edge_index, vectors, radial = cloud(layer)
    vectors[0, 0] = torch.nan
    is_spoiled = layer(x, edge_index, vectors, radial).isnan().any(1)
    assert is_spoiled.nonzero()[:, 0].tolist() == [edge_index[1, 0]]


@pytest.mark.parametrize("scale", [1e-8, 1e25])
def test_only_the_direction_of_a_vector_counts(scale):
    layer = make(CONV, 2, 2, 2, backend="torch", dtype=torch.float32)
    x, edge_index, vectors, radial = inputs = cloud(layer)
    assert error(layer(x, edge_index, scale * vectors, radial), layer(*inputs)) < 1e-5


def test_copies_and_checkpoints(layer):
    inputs, fresh = cloud(layer), copy.deepcopy(layer)
    fresh.reset_parameters()
    assert not torch.equal(fresh(*inputs), layer(*inputs))
    fresh.load_state_dict(layer.state_dict())
    empty = make(CONV, [3, 2, 1], 2, 4, mixing=layer.mixing, backend="torch", device="meta")
    empty.to_empty(device="cpu").load_state_dict(layer.state_dict())
    for twin in (fresh, empty, pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(*inputs), layer(*inputs))


def test_weights_of_another_basis_are_refused():
    kinds = ("O3", "1o", "1o + 0e"), ("O3", "1o", "0e + 1o")
    first, second = (make(kind, 1, 1, 1, mixing="none") for kind in kinds)
    assert first.weight.shape == second.weight.shape
    with pytest.raises(RuntimeError, match="saved under the basis"):
        second.load_state_dict(first.state_dict())


def test_a_stored_checkpoint_gives_its_stored_output():
    stored = torch.load(ROOT / "tests" / "stored" / "points_1.pt")
    conv = load_sharing_runtime(ROOT / "tests" / "stored" / "points_1.yaml").Conv
    for case in stored["layers"]:
        layer = conv([2, 1, 2], [2, 2, 1], 2, backend="torch", **case["options"]).double()
        layer.load_state_dict(case["state"])
        assert error(layer(*stored["inputs"]), case["output"]) < EXACT


def test_autocast_rounds_only_the_result(layer):
    inputs = cloud(layer.float())
    with torch.autocast("cpu"):
        y = layer(*inputs)
    assert torch.equal(y, layer(*inputs).bfloat16())
    assert torch.autograd.grad(y.sum(), layer.weight)[0].dtype == torch.float32


@pytest.mark.parametrize("backend", ["torch", "auto"])
def test_transforms_and_forward_mode(layer, backend):
    layer.backend = backend
    x, edge_index, vectors, radial = cloud(layer, edges=4)

    def energy(vectors):
        return layer(x, edge_index, vectors, radial).square().sum()

    forces, tangent = torch.autograd.functional.jacobian(energy, vectors), torch.randn_like(vectors)
    assert error(torch.func.grad(energy)(vectors), forces) < EXACT
    hessian = torch.autograd.functional.hessian(energy, vectors)
    assert error(torch.func.hessian(energy)(vectors), hessian) < EXACT
    with forward_ad.dual_level():
        slope = forward_ad.unpack_dual(energy(forward_ad.make_dual(vectors, tangent))).tangent
    assert error(slope, (forces * tangent).sum()) < EXACT
    tangent[0] = 0
    mapped = torch.vmap(energy)(torch.stack([vectors, tangent]))
    assert error(mapped, torch.stack([energy(vectors), energy(tangent)])) < EXACT


def test_layers_run_inside_compiled_code():
    layer = make(CONV, 2, 2, 2, backend="torch")
    (x, edge_index, vectors, radial), prepare = cloud(layer), package(CONV).prepare

    def energy(vectors):
        edges = prepare(edge_index, 2 * vectors)
        return layer(layer(x.sin(), edges, radial), edge_index, vectors, radial).square().sum()

    found, wanted = (
        torch.autograd.grad(f(vectors.requires_grad_()), [vectors, layer.weight])
        for f in (torch.compile(energy, backend="eager"), energy)
    )
    assert max(map(error, found, wanted)) < EXACT


def test_training_goes_on_after_inference_mode(layer):
    x, edge_index, vectors, radial = cloud(layer)
    vectors[0] = 0
    edges = package(CONV).prepare(edge_index, vectors)
    with torch.inference_mode():
        y = layer(x, edges, radial)
    again = layer(x, edges, radial)
    assert torch.equal(y, again)
    assert torch.autograd.grad(again.square().sum(), layer.weight)[0].any()


def test_layers_share_prepared_edges():
    first, second = make(CONV, 2, 3, 2, backend="torch"), make(CONV, 3, 1, 2, backend="torch")
    x, edge_index, vectors, radial = cloud(first)

    def forces(*edges):
        y = second(first(x, *edges, radial), *edges, radial=radial)
        return torch.autograd.grad(y.square().sum(), vectors)[0]

    wanted = forces(edge_index, vectors.requires_grad_())
    prepared = package(CONV).prepare(edge_index, vectors)
    edge_index.fill_(10**9)
    assert error(forces(prepared), wanted) < EXACT


def test_cat_gives_the_type_of_the_summed_widths():
    types = [make(CONV, fields, 1, 1).in_type for fields in ([1, 2, 3], 2, [3, 4, 5])]
    parts, cat = [torch.randn(4, kind.size).double() for kind in types[:2]], package(CONV).cat
    moved = [kind.transform(x, 0) for kind, x in zip(types, parts, strict=False)]
    assert error(cat(moved, types[:2]), types[2].transform(cat(parts, types[:2]), 0)) < EXACT
    with pytest.raises(ValueError, match="same summands"):
        cat(parts, [types[0], make(KINDS[1], 1, 1, 1).in_type])


def structure(atoms, layer, cutoff=3.0):
    targets, sources, vectors = map(torch.tensor, neighbor_list("ijD", atoms, cutoff))
    x = torch.zeros(len(atoms), layer.in_type.size).double()
    x[:, 0] = torch.tensor(atoms.numbers)
    radial = (vectors.norm(dim=1, keepdim=True) * torch.tensor([1, 2])).sin()
    return x, torch.stack([sources, targets]), vectors, radial


def test_the_g2_molecules_of_which_many_lie_along_an_axis():
    layer, everything = make(CONV, 1, 1, 2, backend="torch"), ase.Atoms()
    for number, atoms in enumerate(g2):
        atoms.translate([20 * (number % 6), 20 * (number // 6 % 6), 20 * (number // 36)])
        everything += atoms
    _, _, vectors, _ = inputs = structure(everything, layer)
    assert ((vectors == 0).sum(1) == 2).sum() > 100
    assert symmetry_error(CONV, layer, inputs) < EXACT
    vectors.requires_grad_()
    assert torch.autograd.grad(layer(*inputs).square().sum(), vectors)[0].isfinite().all()


def test_silicon_keeps_only_what_its_sites_allow():
    layer = make(("O3", "0e", "0e + 1o + 2e + 3o"), 1, 1, 2, backend="torch")
    small, large = (layer(*structure(bulk("Si") * n, layer, 4.0)) for n in (1, 2))
    assert error(large, small.repeat(8, 1)) < EXACT
    scalar, vector, tensor, cubic = layer.out_type.split(small)
    assert max(vector.norm(), tensor.norm()) < EXACT * scalar.norm()
    assert cubic.norm() > 1e-3 * scalar.norm()
    assert error(cubic[0], -cubic[1]) < EXACT


ALONE = """
import sys, torch
sys.modules.update(dict.fromkeys(["kernelgen", "sympy", "jinja2", "yaml", "rich", "e3nn"]))
from points_1 import Conv
layer = Conv(1, 1, 1, backend="torch")
y = layer(torch.ones(2, 7), torch.tensor([[0], [1]]), torch.ones(1, 3), torch.ones(1, 1))
y.sum().backward()
print(bool(layer.weight.grad.any()))
"""


def test_a_package_stands_alone(tmp_path):
    folder = kernelgen.build(ROOT / "tests" / "stored" / "points_1.yaml", tmp_path)
    libraries = sysconfig.get_path("purelib")
    assert python("-S", "-c", ALONE, cwd=tmp_path, PYTHONPATH=libraries).stdout == "True\n"
    python("-m", "ruff", "check", "--config", ROOT / "pyproject.toml", folder / "__init__.py")


@pytest.mark.usefixtures("eager_e3nn")
def test_the_force_field_starts_as_its_twin_in_e3nn_and_learns(tmp_path, monkeypatch, capsys):
    images = [molecule("H2O") for _ in range(10)]
    for seed, atoms in enumerate(images):
        atoms.rattle(0.05, seed)
        atoms.calc = EMT()
        atoms.get_forces()
    ase.io.write(path := str(tmp_path / "water.xyz"), images)
    options = "--width=2", "--epochs=8", "--backend=torch"
    monkeypatch.setattr("sys.argv", ["force_field", path, path, *options])
    force_field.main()
    ours, theirs = map(float, re.findall(r"([\d.]+) meV/A", capsys.readouterr().out))
    data, model = Batch.from_data_list(force_field.read(path)), force_field.ForceField(2)
    assert max(ours, theirs) < 0.9 * 1000 * data.forces.abs().mean()
    twin = model.converted("torch")
    assert max(map(error, twin(data), model(data))) < 1e-5
    check = force_field.package("atoms").check_equivariance
    assert check(twin, data, out_type=["invariant", "vectors"], training=False)


def test_gates_made_again_in_the_backward_pass_are_those_of_the_call(monkeypatch):
    layer = make(CONV, 2, 2, 2, message="gated", backend="torch")
    inputs = cloud(layer)
    others = {name: torch.randn_like(p).requires_grad_() for name, p in layer.named_parameters()}

    def gradients():
        y = torch.func.functional_call(layer, others, inputs)
        return torch.autograd.grad(y.square().sum(), [*others.values()])

    whole = gradients()
    monkeypatch.setattr(sys.modules[layer._through.__module__], "_VALUES_IN_A_CHUNK", 64)
    assert max(map(error, gradients(), whole)) < EXACT


@pytest.mark.parametrize("kind", KINDS[3:])
@pytest.mark.parametrize("points", [1, 11])
def test_a_module_with_statistics_sees_edges_of_no_length_with_the_others(kind, points):
    norm = nn.BatchNorm1d(make(kind, 2, 2, 2).message_type.size, dtype=torch.float64)
    layer = make(kind, 2, 2, 2, message=norm, backend="torch")
    inputs = cloud(layer, edges=11)
    inputs[2][:points] = 0
    layer(*inputs)
    assert norm.num_batches_tracked == 1
    assert symmetry_error(kind, layer, inputs) < EXACT


def test_batched_gradients_are_refused_with_a_way_that_works(layer):
    x, *rest = cloud(layer)
    with pytest.raises(NotImplementedError, match=r"vectorize=True.*torch\.func\.jacrev"):
        torch.autograd.functional.jacobian(lambda x: layer(x, *rest), x, vectorize=True)
