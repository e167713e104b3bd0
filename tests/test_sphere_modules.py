"""The icosahedral grid's geometry, its data helpers, and its layers as ordinary modules."""

import copy
import json
import pickle

import pytest
import torch

import kernelgen
from kernelgen import api
from kernelgen.trials.padded_charts import PaddedCharts

from . import sphere_oracle
from .helpers import ROOT, error, load_sharing_runtime, python
from .sphere_helpers import GLOBE, noise, sphere, sphere_spec, with_bias


@pytest.fixture
def package():
    return sphere()


def test_levels_are_nested_and_their_faces_turn_outward(package):
    for level in range(4):
        points, faces, frames = (
            f(level) for f in (package.vertices, package.faces, package.frames)
        )
        assert (points.shape, points.dtype) == ((10 * 4**level + 2, 3), torch.float64)
        assert faces.shape == (20 * 4**level, 3)
        assert (points[faces].det() > 0).all()
        axes = torch.cat([frames, points[:, None]], 1)
        assert error(axes @ axes.mT, torch.eye(3).expand_as(axes)) < 1e-14
        assert (axes.det() > 0).all()
        assert torch.cdist(points, package.vertices(level + 1)).amin(1).max() < 1e-7


def test_a_vector_field_in_the_frames_moves_as_one_in_space():
    package = sphere("D6")
    points, frames, kind = package.vertices(2), package.frames(2), package.Wind(1, 1).in_type
    flow = torch.randn(3, 3, dtype=torch.float64)

    def components(matrix):
        return torch.einsum("vcx,vx->cv", frames, points @ matrix.T)

    for g in kind.elements:
        assert error(kind.transform(components(flow), g), components(g @ flow @ g.T)) < 1e-12


def test_pooling_and_upsampling_follow_smooth_fields(package):
    kind = package.Wind(1, 1).out_type

    def field(level):
        points, frames = package.vertices(level), package.frames(level)
        return torch.cat([frames[:, :, 0].T, points[:, 1:2].T])

    # Near a corner the rings' angles are up to 6 degrees off. A wrong step would be 60.
    for cls, before, after in ((package.Upsample, 3, 4), (package.AvgPool, 4, 3)):
        errors = (cls(kind)(field(before)) - field(after)).abs()
        assert errors.max() < 0.1
        assert errors.mean() < 0.005
    regular = package.Conv(1, 1).in_type
    for cls in (package.AvgPool, package.MaxPool, package.Upsample):
        assert (cls(regular)(torch.ones(6, 42)) - 1).abs().max() < 1e-6
        x = torch.randn(1, 6, 42, dtype=torch.float64, requires_grad=True)
        assert torch.autograd.gradcheck(cls(regular), x, fast_mode=True)
    x, rings = torch.randn(1, 162), sphere_oracle.rings(package, 2)
    kept = torch.cdist(package.vertices(1), package.vertices(2)).argmin(1).tolist()
    expected = torch.stack([x[0, [v, *rings[v]]].max() for v in kept])
    assert torch.equal(package.MaxPool(package.Lift(1, 1).in_type)(x)[0], expected)


def test_images_go_to_the_grid_and_back(package):
    latitude = torch.deg2rad(90 - (torch.arange(90.0) + 0.5) * 2)[:, None]
    longitude = torch.deg2rad((torch.arange(180.0) + 0.5) * 2 - 180)
    parts = longitude.cos() * latitude.cos(), longitude.sin() * latitude.cos(), latitude.sin()
    image, points = torch.stack(torch.broadcast_tensors(*parts)), package.vertices(4).T.float()
    assert (package.from_image(image[None], 4)[0] - points).abs().max() < 1e-3
    assert (package.to_image(points, 90) - image).abs().max() < 2e-3
    spikes = package.to_image(torch.eye(42), 30, 50)
    assert spikes.min() > -1e-9
    assert ((spikes > 1e-9).sum(0) <= 3).all()


def test_the_globe_is_drawn_with_north_up_and_east_to_the_right(package):
    from matplotlib.figure import Figure

    points = package.vertices(3).T
    for values, axis, sign in ((points[2], 0, -1), (points[1], 1, 1)):
        figure = package.draw(values, 0, 0, size=16, axes=Figure().subplots())
        picture = figure.axes[0].images[0].get_array()
        assert picture.mask[0, 0]
        assert (sign * (picture.take(12, axis) - picture.take(3, axis))).min() > 1
    colours = package.draw(points, size=8, axes=Figure().subplots()).axes[0].images[0].get_array()
    assert colours.shape == (8, 8, 4)


@pytest.mark.parametrize(
    ("backend", "name"), [("torch", "Lift"), ("torch", "Conv"), ("numba", "Conv")]
)
def test_layers_are_ordinary_modules(package, backend, name):
    layer = with_bias(getattr(package, name)(1, 2, backend=backend)).double()
    x = noise(layer, 2, 1).requires_grad_()
    y = layer(x)
    assert torch.equal(layer(x[0]), layer(x[:1])[0])
    assert layer(x[:0]).shape == (0, 12, 42)
    assert all(
        torch.equal(twin(x), y)
        for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)))
    )
    assert torch.autograd.gradgradcheck(
        lambda x, _: layer(x).relu_() ** 2, (x, layer.weight), fast_mode=True
    )
    gradient = torch.randn_like(y)
    before = gradient.clone()
    (slope,) = torch.autograd.grad(y, x, gradient)
    assert torch.equal(gradient, before)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")(x)
    assert (
        max(error(compiled, y), error(torch.autograd.grad(compiled, x, gradient)[0], slope)) < 1e-12
    )
    exported = torch.export.export(
        layer, (x.detach(),), dynamic_shapes=({0: torch.export.Dim("b")},)
    )
    assert error(exported.module()(x.repeat(3, 1, 1))[4:], y) < 1e-12
    assert error(torch.jit.trace(layer, x + 1, check_trace=False)(x), y) < 1e-12
    with torch.autocast("cpu", torch.bfloat16):
        half = layer.float()(x.float())
    half.sum().backward()
    assert half.dtype == torch.bfloat16
    assert error(half, y) < 2e-2
    layer.double().backend = "auto"
    assert error(torch.func.vjp(layer, x)[1](gradient)[0], slope) < 1e-6


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_network_under_vmap_dynamic_shapes_and_on_the_meta_device(package, channels_last):
    lift = package.Lift(2, 3)
    kind = lift.out_type
    resampling = package.MaxPool(kind), package.Upsample(kind), package.AvgPool(kind)
    net = torch.nn.Sequential(lift, package.Conv(3, 3), *resampling, package.Head(3, 2)).double()
    x = noise(lift, 4, 2, channels_last)
    assert error(torch.vmap(net)(x), net(x)) < 1e-12
    assert (
        error(torch.compile(lift, fullgraph=True, dynamic=True, backend="eager")(x), lift(x))
        < 1e-12
    )
    assert net.to("meta")(x.to("meta")).shape == (4, 2, 42)


def test_initial_weights_keep_the_variance_at_corners_too(package):
    layer = package.Conv(32, 32)
    y = layer(noise(layer, 8, 1))
    is_corner = torch.tensor([len(ring) == 5 for ring in sphere_oracle.rings(package, 1)])
    assert all(0.75 < part.var() < 1.25 for part in (y[..., is_corner], y[..., ~is_corner]))
    assert layer.explain(noise(layer, 8, 3)).startswith("numba")


def test_a_stored_checkpoint_gives_its_stored_output():
    stored = torch.load(ROOT / "tests" / "stored" / "icosahedral_1.pt")
    layer = (
        load_sharing_runtime(ROOT / "tests" / "stored" / "icosahedral_1.yaml").Conv(1, 1).double()
    )
    layer.load_state_dict(stored["state"])
    assert error(layer(stored["input"]), stored["output"]) < 1e-12
    with pytest.raises(RuntimeError, match="saved under the basis"):
        sphere("C6", "zero").Conv(1, 1).load_state_dict(sphere().Conv(1, 1).state_dict())


def test_bad_input_names_what_would_do(package):
    conv, kind = package.Conv(1, 1), package.Conv(1, 1).in_type
    for call, message in [
        (lambda: conv(torch.ones(1, 6, 100)), "level from 0 to 10: 12, 42, 162, 642.*Got 100"),
        (lambda: conv(torch.ones(1, 6, 12)), "level from 1 to 10, where no two corners touch: 42,"),
        (lambda: package.Head(1, 1, stride=2)(torch.ones(1, 6, 12)), "for its stride: 42, 162"),
        (lambda: package.AvgPool(kind)(torch.ones(1, 6, 12)), "to have one below it: 42"),
        (lambda: conv(torch.ones(1, 5, 42)), r"\[batch, 6, vertices\]"),
        (lambda: package.Conv(1, 1, stride=3), "stride must be 1, or 2"),
        (lambda: package.MaxPool(package.Wind(1, 1).in_type), "Use AvgPool"),
        (lambda: package.vertices(11), "level must be from 0 to 10"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    for call in (package.Upsample(kind), lambda x: package.to_image(x, 4)):
        with pytest.raises(TypeError, match="floats"):
            call(torch.ones(6, 42, dtype=torch.uint8))
    with pytest.raises(kernelgen.SpecError, match=r"unknown feature 'quotient\(D1\)'"):
        kernelgen.inspect(sphere_spec(L=("quotient(D1)", "regular")))


def test_the_baseline_is_the_layer_with_zeroed_corners():
    package = sphere("C6", "zero")
    layer = with_bias(package.Conv(2, 1, backend="torch")).double()
    peer, x = PaddedCharts(layer, 2, True), noise(layer, 2, 2)
    is_flat = torch.tensor([len(ring) == 6 for ring in sphere_oracle.rings(package, 2)])
    x = (x * is_flat).requires_grad_()
    dense = layer._tables.filter(layer.weight.flatten(1)).view(6, 7, 12).mT
    peer.weight.data = torch.nn.functional.pad(dense, (1, 1)).unflatten(2, (3, 3))
    peer.bias.data = layer.dense_bias()
    charts = x[..., :-2].unflatten(2, (5, 4, 8)).transpose(1, 2).flatten(0, 1)
    found = peer(charts).unflatten(0, (2, 5)).transpose(1, 2).flatten(2) * is_flat[:-2]
    outputs = found, layer(x)[..., :-2]
    slopes = [torch.autograd.grad(y.square().sum(), x)[0] * is_flat for y in outputs]
    assert max(error(*outputs), error(*slopes)) < 1e-12


def test_the_commands(run, tmp_path, monkeypatch):
    (tmp_path / "spec.yaml").write_text(run("init", "icosahedral")[1])
    assert run("build", "spec.yaml", "--check", "-o", ROOT / "generated")[0] == 0
    classes = json.loads(run("inspect", GLOBE, "--json")[1])["layers"]["Conv"]["classes"]
    found = [(c["kind"], c["automorphisms"], c["dimension"]) for c in classes]
    assert found == [
        ("node", 6, 6),
        ("edge", 1, 36),
        ("node", 5, 8),
        ("edge", 1, 36),
        ("edge", 1, 36),
    ]
    assert "sqrt(5)" in str(kernelgen.inspect(sphere_spec(L=("regular", "vector"))))
    monkeypatch.setattr(api, "_import", lambda compilation: sphere())
    assert run("verify", GLOBE, "--layer", "Conv")[0] == 0
    assert "vs conv2d" in run("bench", GLOBE, "--layer", "Lift", "--fields", 1, "--level", 1)[1]


def test_the_example_learns_and_is_invariant():
    arguments = "--digits=800", "--epochs=2", "--device=cpu"
    _, upright, turned, _ = python(
        "-m", "examples.spherical_digits", *arguments
    ).stdout.splitlines()
    assert float(upright.split()[2].rstrip("%,")) > 30
    assert turned.partition(":")[2] == upright.partition(":")[2]
