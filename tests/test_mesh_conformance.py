"""Mesh layers against the paper's definition, and under the tests' own transforms."""

import pytest
import torch
from torch import nn

from kernelgen.pipeline import compile_spec

from . import mesh_oracle
from .helpers import ROOT, error, load_sharing_runtime
from .mesh_helpers import (
    AWKWARD,
    CONV,
    LARGE,
    MIRRORED,
    UNEVEN,
    bowl,
    make,
    moebius,
    noise,
    package,
)
from .point_helpers import derivatives

KINDS = pytest.mark.parametrize("kind", [CONV, MIRRORED], ids=["SO2", "O2"])


def perceptron(kind, fields):
    size = make(kind, 1, fields).out_type.size
    return nn.Sequential(nn.Linear(size, size), nn.Tanh()).double()


def random_turns(kind, count):
    angles, mirrored = 7 * noise(count), (torch.rand(count) < 0.5) & (kind[0] == "O2")
    each = zip(angles, mirrored, strict=True)
    matrices = [mesh_oracle.rho([(1, False)], *element) for element in each]
    return angles, mirrored, torch.stack(matrices) if count else noise(0, 2, 2)


@pytest.mark.parametrize(
    ("group", "around", "own"),
    [("SO2", [1, 2, 2, 4, 4], [1, 0, 0, 2, 0]), ("O2", [1, 1, 1, 2, 2], [1, 0, 0, 1, 0])],
)
def test_dimensions(group, around, own):
    pairs = [(0, 0), (0, 2), (3, 0), (2, 2), (1, 3)]
    layers = {f"L{n}{m}": {"in": n, "out": m} for n, m in pairs}
    found = compile_spec({"domain": {"type": "mesh", "group": group}, "layers": layers}).solutions
    assert [len(solution.edge) for solution in found] == around
    assert [len(solution.node) for solution in found] == own


@pytest.mark.parametrize(
    ("kind", "shape", "backend", "nonlinear", "mean"),
    [
        (CONV, bowl, "numba", False, False),
        (CONV, bowl, "torch", True, True),
        (MIRRORED, moebius, "torch", False, True),
        (MIRRORED, moebius, "torch", True, False),
        (LARGE, bowl, "torch", False, True),
    ],
)
def test_the_definition_to_second_order(kind, shape, backend, nonlinear, mean):
    (vertices, faces), prepare = shape(), package(kind).prepare
    message = perceptron(kind, 3) if nonlinear else None
    options = {"aggregation": "mean" if mean else "sum", "message": message, "backend": backend}
    layer, count = make(kind, 2, 3, False, **options), len(vertices)
    gauges = random_turns(kind, count)[2] @ prepare(vertices, faces).frames
    gauges += noise(count, 2, 3) / 20

    def ours(x, vertices, weight):
        mesh = prepare(vertices, faces, gauges)
        return torch.func.functional_call(layer, {"weight": weight}, (x, mesh))

    def exact(x, vertices, weight):
        function = message or nn.Identity()
        return mesh_oracle.convolve(kind, x, vertices, faces, gauges, weight, function, mean)

    operands = noise(count, layer.in_type.size), vertices, layer.weight
    if kind == LARGE or nonlinear:
        assert error(ours(*operands), exact(*operands)) < 1e-12
    else:
        pairs = zip(derivatives(ours, operands), derivatives(exact, operands), strict=True)
        assert all(error(*pair) < 1e-12 for pair in pairs)


@pytest.mark.parametrize("nonlinear", [False, True], ids=["linear", "message"])
@pytest.mark.parametrize(
    ("kind", "shape"),
    [*((kind, name) for kind in (CONV, MIRRORED) for name in AWKWARD), (MIRRORED, "moebius")],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_symmetries_and_finite_gradients(kind, shape, nonlinear):
    (group, source, target), prepare = kind, package(kind).prepare
    vertices, faces = AWKWARD.get(shape, moebius)()
    layer = make(kind, 2, 2, message=perceptron(kind, 2) if nonlinear else None)
    nn.init.normal_(layer.bias)
    mesh, count = prepare(vertices, faces), len(vertices)
    x = noise(count, layer.in_type.size)
    y = layer(x, mesh)
    assert y.shape == (count, layer.out_type.size)
    if not count:
        return y.sum().backward()

    angles, mirrored, turns = random_turns(kind, count)
    moved = mesh_oracle.transform(group, source, x, angles, mirrored)
    expected = mesh_oracle.transform(group, target, y, angles, mirrored)
    assert error(layer.in_type.transform(x, turns), moved) < 1e-12
    assert error(layer(moved, mesh.transform(turns)), expected) < 1e-12

    rotation, order = torch.linalg.qr(noise(3, 3)).Q, torch.randperm(count)
    for g in (rotation, -rotation):
        placed, renamed = (vertices @ g.T + noise(3))[order], order.argsort()[faces.long()]
        assert error(layer(x[order], prepare(placed, renamed)), y[order]) < 1e-12
        # Other faces first, or wound otherwise, give other default gauges.
        renamed = renamed[torch.randperm(len(faces))].roll(1, 1)
        if group == "O2":
            renamed = torch.where(torch.rand(len(faces), 1) < 0.5, renamed, renamed.flip(1))
        other = prepare(placed, renamed, (turns @ mesh.frames @ g.T)[order])
        assert error(layer(moved[order], other), expected[order]) < 1e-12

    first = vertices.clone().requires_grad_()
    (forces,) = torch.autograd.grad(
        layer(x, prepare(first, faces)).sin().sum(), first, None, True, True
    )
    (second,) = torch.autograd.grad(forces.square().sum(), first)
    assert torch.cat([forces, second]).abs().max() < 1e6


@pytest.mark.parametrize("kind", [CONV, MIRRORED, LARGE, UNEVEN], ids=" ".join)
def test_the_cpus_loop_over_vertices_agrees_with_the_edges(kind, poisoned_memory):
    built, angles = package(kind), torch.arange(40).double() / 7
    spokes = torch.stack([angles.cos(), angles.sin(), noise(40) / 50], 1)
    wheel = torch.cat([noise(1, 3) / 9, spokes]), [[0, i, i + 1] for i in range(1, 40)]
    parts = [wheel, *(shape() for shape in AWKWARD.values()), *[moebius()] * (kind[0] == "O2")]
    mesh = built.batch(built.prepare(*part) for part in parts)
    mesh = mesh.transform(random_turns(kind, len(mesh.vertices))[2])

    def results(backend, mesh):
        layer = make(kind, 3, 9, backend=backend, aggregation="mean")

        def convolved(x, weight):
            return torch.func.functional_call(layer, {"weight": weight}, (x, mesh))

        torch.manual_seed(0)
        x = noise(2, len(mesh.vertices), layer.in_type.size)
        return derivatives(convolved, [x, noise(*layer.weight.shape)])

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        for each in (mesh, built.prepare([], [])):
            pairs = zip(results("numba", each), results("torch", each), strict=True)
            assert all(error(*pair) < 1e-12 for pair in pairs)
    finally:
        torch.set_num_threads(threads)


def test_the_awkward_meshes_are_as_named():
    prepare = package(CONV).prepare
    assert not prepare(*AWKWARD["vanishing normal"]()).frames[0].any()
    normals = prepare(*AWKWARD["opposite normals"]()).normals
    assert normals[0] @ normals[2] == pytest.approx(-1)
    assert prepare(*AWKWARD["edge along the normal"]()).normals[0, 2] == pytest.approx(1)


@KINDS
def test_gradgradcheck_through_prepare(kind):
    layer, (vertices, faces) = make(kind, 1, 1), AWKWARD["isolated vertex"]()

    def convolved(x, vertices):
        return layer(x, package(kind).prepare(vertices, faces))

    operands = [
        t.requires_grad_() for t in (noise(5, layer.in_type.size), vertices + noise(5, 3) / 9)
    ]
    assert torch.autograd.gradcheck(convolved, operands, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(convolved, operands, fast_mode=True)
    found = torch.func.grad(lambda v: convolved(operands[0], v).sum())(operands[1])
    assert error(found, torch.autograd.grad(convolved(*operands).sum(), operands[1])[0]) < 1e-12


@pytest.mark.parametrize("scale", [1, 1e-20, 1e20])
def test_float32_at_any_size(scale):
    layer, (vertices, faces), x = make(CONV, 2, 2), bowl(), noise(12, 10)
    exact = layer(x, package(CONV).prepare(vertices, faces))
    mesh = package(CONV).prepare((scale * vertices).float(), faces)
    assert error(layer.float()(x.float(), mesh), exact) < 1e-5


def test_a_stored_checkpoint_gives_its_stored_output():
    stored = torch.load(ROOT / "tests" / "stored" / "mesh_1.pt")
    built = load_sharing_runtime(ROOT / "tests" / "stored" / "mesh_1.yaml")
    layer = built.Conv(1, 2, backend="torch", dtype=torch.float64)
    layer.load_state_dict(stored["state"])
    assert error(layer(stored["input"], built.prepare(*stored["mesh"])), stored["output"]) < 1e-12
