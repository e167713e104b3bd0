"""What users do with meshes and their layers, and what is refused."""

import copy
import pickle
import re
import sys

import pytest
import torch
from matplotlib import pyplot
from torch import nn

import kernelgen
from kernelgen.trials.plain_mesh import PlainLayer, icosphere

from . import point_helpers
from .helpers import ROOT, error, load_sharing_runtime, python
from .mesh_helpers import CONV, MIRRORED, bowl, make, mesh_spec, moebius, noise, package

POINTS = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, -1, 1], [2, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("faces", "complaint"),
    [
        ([[0, 1, 2], [3, 4, 3]], r"face 1 is degenerate: \[3, 4, 3\] repeats"),
        ([[2, 3, 4], [0, 1, 5]], r"face 1 is degenerate: its vertices \[0, 1, 5\] lie on one line"),
        ([[2, 3, 4], [0, 1, 6]], "face 1 is degenerate"),
        ([[0, 1, 2], [1, 0, 3], [1, 0, 4]], r"vertices 0 and 1 is non-manifold.*\(0, 1, 2\)"),
        ([[0, 1, 2], [2, 1, 0]], "face 1 repeats face 0"),
        ([[0, 1, 2], [0, 1, 3]], "winding is inconsistent: faces 0 and 1 both run from vertex 0"),
        ([[0, 1, 2], [0, 1, 2, 3]], "face 1 has 4 corners"),
        (torch.tensor([[0, 1, 2, 3]]), r"got \[1, 4\]. Split"),
        (torch.zeros(3, 5).long(), r"pass face\.T"),
        ([[1, 2, 3], [5, 6, 7]], "face 1 has the vertex 7.*count from 1"),
        ([[0, 1, -1]], "face 0 has the vertex -1"),
        ([[0, 1, 2.0]], "whole numbers"),
    ],
)
def test_bad_faces_are_refused(faces, complaint):
    with pytest.raises((ValueError, TypeError, IndexError), match=complaint):
        package(CONV).prepare(POINTS, faces)


def test_other_bad_input_is_refused():
    prepare, (vertices, faces), layer = package(CONV).prepare, bowl(), make(CONV, 1, 1)
    mesh, x = prepare(vertices, faces), noise(12, 5)
    holed = vertices.index_fill(0, torch.tensor(4), torch.nan)
    refusals = {
        r"non-orientable: faces \d+ and 17.*O2": lambda: prepare(*moebius()),
        "vertex 4 is not finite": lambda: mesh.with_vertices(holed),
        r"\[vertices, 3\], got \[12, 2\]": lambda: prepare(vertices[:, :2], faces),
        "has 12 vertices, got 11": lambda: mesh.with_vertices(vertices[1:]),
        "the gauge of vertex 0": lambda: prepare(vertices, faces, mesh.normals),
        "vertex 0 turn against": lambda: prepare(vertices, faces, mesh.frames.flip(1)),
        "a matrix of SO2": lambda: mesh.transform([[1, 0], [0, -1]]),
        "each of the mesh's 12 vertices": lambda: layer(x[1:], mesh),
        r"\[vertices, 5\]": lambda: layer(x[:, 1:], mesh),
        "its own package": lambda: layer(x, package(MIRRORED).prepare(vertices, faces)),
        "a mesh from prepare": lambda: layer(x, faces),
        r"mesh\.to\(x\)": lambda: layer(x, mesh.to(torch.float32)),
        "mesh 1 has": lambda: package(CONV).batch([mesh, mesh.to(torch.float32)]),
        "keep the shape": lambda: make(CONV, 1, 1, message=nn.Linear(5, 4).double())(x, mesh),
        "aggregation must be": lambda: make(CONV, 1, 1, aggregation="max"),
    }
    for complaint, call in refusals.items():
        with pytest.raises((ValueError, TypeError), match=complaint):
            call()


def test_vectors_go_to_the_frames_and_back():
    mesh, vectors = package(CONV).prepare(*bowl()).transform(noise(12)), noise(12, 2, 3)
    flat = vectors - vectors @ mesh.normals[:, :, None] * mesh.normals[:, None]
    assert error(mesh.to_space(mesh.to_tangent(vectors.flatten(1))), flat.flatten(1)) < 1e-12
    assert (mesh.normals * mesh.vertices).sum(1).min() > 0.8


def test_batches_copies_and_new_positions():
    built, layer = package(MIRRORED), make(MIRRORED, 1, 2, aggregation="mean")
    meshes = [built.prepare(*bowl()).transform(noise(12)), built.prepare([], [])]
    meshes.append(built.prepare(*(t.numpy() for t in moebius())))
    xs = [noise(len(mesh.vertices), 6) for mesh in meshes]
    whole, x, y = built.batch(meshes), torch.cat(xs), torch.cat([*map(layer, xs, meshes)])
    assert whole.batch.tolist() == [0] * 12 + [2] * 18
    for mesh in (whole, whole.with_vertices(3 * whole.vertices), pickle.loads(pickle.dumps(whole))):
        assert error(layer(x, mesh), y) < 1e-12
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert error(twin(torch.stack([2 * x, x]), whole), torch.stack([2 * y, y])) < 1e-12
    with torch.autocast("cpu"):
        found = layer.float()(x.float(), whole.to(torch.bfloat16))
    assert found.dtype == torch.bfloat16
    assert error(found, y) < 1e-2


@pytest.mark.parametrize("aggregation", ["sum", "mean"])
@pytest.mark.parametrize("kind", [CONV, MIRRORED], ids=["SO2", "O2"])
def test_the_initial_weights_keep_the_variance(kind, aggregation):
    layer, mesh = make(kind, 24, 24, aggregation=aggregation), package(kind).prepare(*icosphere(2))
    variances = layer(noise(162, layer.in_type.size), mesh).view(162 * 24, -1).var(0)
    assert (variances - 1).abs().max() < 0.15


class Network(nn.Module):
    def __init__(self, *makers):
        super().__init__()
        self.conv = make(("O2", "0 + 1", "0 + 0o + 1 + 2 + 0 + 0 + 0"), 1, 2)
        self.rest, kind = nn.Sequential(), self.conv.out_type
        for maker in makers:
            self.rest.append(maker(kind))
            kind = getattr(self.rest[-1], "out_type", kind)

    def forward(self, x, mesh):
        return self.rest(self.conv(x, mesh))


def test_the_helpers_pass_the_check_and_a_relu_does_not():
    p = package(MIRRORED)
    inputs = torch.randn(18, 3), p.prepare(*moebius()).to(torch.float32)
    makers = p.BatchNorm, p.LayerNorm, p.Gate, p.NormNonlinearity, p.FieldDropout
    model = Network(*makers, lambda kind: p.GroupNorm(kind, 2), lambda k: p.GroupPool(k, "norm"))
    result = p.check_equivariance(model, *inputs, out_type="invariant", verbose=False)
    assert result
    assert max(row.error for row in result.rows) < 1e-12
    result = p.check_equivariance(Network(p.BatchNorm, lambda _: nn.ReLU()), *inputs, verbose=False)
    assert result.culprit.name == "ReLU"


@pytest.mark.parametrize("rotation", ["matrices", "pairs"])
def test_the_baseline_computes_the_layer(rotation):
    layer, mesh, x = make(MIRRORED, 2, 3), package(MIRRORED).prepare(*moebius()), noise(18, 2, 6)
    found = PlainLayer(layer, mesh, rotation)(x.mT).mT.flatten(1)
    assert error(found, layer(x.flatten(1), mesh)) < 1e-12


def test_the_drawn_filter_is_what_a_neighbour_at_that_angle_meets():
    layer, built = make(CONV, 1, 1), package(CONV)
    mesh = built.prepare(POINTS[:3], [[0, 1, 2]], torch.eye(3)[[0, 0, 0]])
    responses = layer(torch.eye(15).double().view(15, 3, 5), mesh)[:, 0].view(3, 5, 5)
    cells = built.draw_filters(layer).axes[0].collections[0].get_array().reshape(5, 5, 72)
    pyplot.close("all")
    assert error(torch.tensor(cells[:, :, [0, 36, 45]]).permute(2, 1, 0), responses) < 1e-12


def test_verify_and_bench(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr("kernelgen.api._import", lambda _: package(CONV))
    assert kernelgen.verify(mesh_spec(*CONV))
    (timing,) = kernelgen.bench(mesh_spec(*CONV), fields=[2], level=1, device="cpu").timings
    assert timing.error < 1e-5


def test_the_starter_builds_a_clean_package(tmp_path):
    (tmp_path / "spec.yaml").write_text(kernelgen.init("mesh"))
    folder = kernelgen.build(tmp_path / "spec.yaml", tmp_path)
    python("-m", "ruff", "check", "--config", ROOT / "pyproject.toml", folder)
    assert "class Conv(_MeshConv)" in (folder / "__init__.py").read_text()


def test_the_example_learns_from_a_file(tmp_path, monkeypatch, capsys):
    import trimesh

    from examples import textures

    trimesh.Trimesh(*(t.numpy() for t in icosphere(2))).export(tmp_path / "ball.obj")
    monkeypatch.setattr(sys, "argv", ["textures", str(tmp_path / "ball.obj"), "--steps=60"])
    monkeypatch.setattr(kernelgen, "load", load_sharing_runtime)
    textures.main()
    ours, isotropic = re.findall(r"accuracy ([\d.]+)%.* by (\S+)", capsys.readouterr().out)
    assert float(ours[0]) > max(float(isotropic[0]), 65)
    assert float(ours[1]) < 1e-5


def test_torch_func_on_the_default_back_end_leaves_the_mesh_usable():
    layer, mesh = make(CONV, 2, 2, backend="auto"), package(CONV).prepare(*bowl())
    x = noise(2, 12, 10).requires_grad_()

    def loss(x):
        return layer(x, mesh).square().sum()

    assert error(torch.func.grad(loss)(x), torch.autograd.grad(loss(x), x)[0]) < 1e-12


def test_a_mesh_is_not_moved_by_assignment_nor_taken_for_edges():
    mesh = package(CONV).prepare(*bowl())
    with pytest.raises(AttributeError, match="with_vertices"):
        mesh.vertices = noise(12, 3)
    layer = point_helpers.make(CONV, 1, 1, 1)
    with pytest.raises(TypeError, match=r"edge_index must be a torch\.Tensor, got Mesh"):
        layer(noise(12, 5), mesh, noise(60, 1))
