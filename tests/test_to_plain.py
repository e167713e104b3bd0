"""A plain copy gives the model's output: in torch, without the package, and in onnxruntime."""

import pickle
from functools import cache
from itertools import product

import onnxruntime
import pytest
import torch
from torch import nn

from generated import globe, molecules, p4m
from kernelgen.runtime.checking.values import tensors
from kernelgen.runtime.exporting import plain as exporting

from .helpers import error, load_sharing_runtime, python
from .lattices import build, spec_of

MIXED = "trivial + vector + regular"


@cache
def package(name):
    domain, size = {
        "line": ({"type": "grid", "group": "D1", "dims": 1}, 4),
        "square": ({"type": "grid", "group": "C2"}, [3, 1]),
        "hexagonal": ({"type": "grid", "group": "C3", "lattice": "hexagonal"}, 3),
        "cubic": ({"type": "grid", "group": "C2", "dims": 3}, 3),
        "group": ({"type": "group", "group": "C3"}, None),
    }[name]
    return load_sharing_runtime(spec_of(domain, [(MIXED, MIXED, size)]))


def to_plain(model, *example):
    plain = exporting.to_plain(model, *example)
    assert not any(hasattr(module, "in_type") for module in plain.modules())
    return plain


def noise(kind, *size, batch=2, dtype=torch.float64):
    return torch.randn(batch, kind.size, *size, dtype=dtype)


def disturbed(model):
    for name, value in model.state_dict().items():
        if name.endswith(("bias", "running_mean", "running_var")) or value.dim() == 2:
            value.uniform_(0.5, 1.5)
    return model.eval()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("line", [(8,), (10,), (12,)]),
        ("square", [(6, 7), (6, 12)]),
        ("hexagonal", [(7, 7), (9, 9)]),
        ("cubic", [(5, 6, 6)]),
    ],
)
def test_every_setting_of_a_convolution(name, sizes, transposed):
    modes, compared = ("zeros", "reflect", "replicate", "circular"), 0
    for stride, padding, mode, size in product((1, 2, 3), (0, 1, 3), modes, sizes):
        settings = {"stride": stride, "padding": padding, "padding_mode": mode, "groups": 2}
        dilation = 2 if name == "line" else 1
        try:
            layer = build(
                package(name).L0, 2, 2, transposed=transposed, dilation=dilation, **settings
            )
            layer.backend = "torch"
            layer(x := noise(layer.in_type, *size))
        except ValueError:
            continue
        # The same remainders at another size.
        other = noise(layer.in_type, *[n + 2 * stride for n in size], batch=1)
        assert error(to_plain(layer, x)(other), layer(other)) < 1e-12
        compared += 1
    assert compared >= 8


def test_a_simple_network_holds_only_torchs_usual_layers_and_the_model_is_untouched():
    lift = p4m.Lift(1, 2)
    model = nn.Sequential(lift, p4m.BatchNorm(lift.out_type), p4m.Head(2, 1))
    plain = p4m.to_plain(model, noise(lift.in_type, 5, 5, dtype=torch.float32))
    assert [type(module) for module in plain] == [nn.Conv2d, nn.BatchNorm2d, nn.Conv2d]
    assert (model.training, plain.training, model[1].num_batches_tracked) == (True, False, 0)
    assert lift.backend == "auto"


class UNet(nn.Module):
    """Every helper, with a pool and an upsampling that serve two sizes each."""

    def __init__(self, ours, **options):
        super().__init__()
        self.down = ours.L0(1, 1, stride=2, backend="torch", **options)
        self.up = ours.L0(1, 1, stride=2, backend="torch", transposed=True)
        kind = self.down.out_type
        self.pool, self.enlarge = ours.AvgPool(kind), ours.Upsample(kind, mode="linear")
        pool = ours.GroupPool(kind, "norm")
        self.middle = nn.Sequential(
            ours.BatchNorm(kind), ours.NormNonlinearity(kind), ours.FieldDropout(kind)
        )
        self.head = nn.Sequential(
            ours.GroupNorm(kind, 1),
            pool,
            ours.MaxPool(pool.out_type),
            ours.GlobalPool(pool.out_type),
        )
        self.side = nn.Sequential(ours.LayerNorm(kind), ours.Gate(kind))

    def forward(self, x):
        skip = self.middle(self.down(x))
        half = self.pool(skip)
        y = self.enlarge(self.enlarge(self.pool(half), half.shape), output_size=skip.shape)
        y = self.up(y + skip, output_size=x.shape)
        return self.head(y), self.side(y)


def in_onnxruntime(plain, example, x):
    program = torch.onnx.export(plain, (example,), dynamic_shapes=({0: "batch"},), verbose=False)
    session = onnxruntime.InferenceSession(
        program.model_proto.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return map(torch.from_numpy, session.run(None, {session.get_inputs()[0].name: x.numpy()}))


def sphere():
    lift = globe.Lift(1, 1, backend="torch")
    return nn.Sequential(lift, globe.BatchNorm(lift.out_type))


def layers(name, *settings):
    ours = package(name)
    found = [ours.L0(1, 1, backend="torch", **options) for options in settings]
    return nn.Sequential(*found, ours.BatchNorm(found[-1].out_type))


CIRCULAR = {"stride": 2, "padding_mode": "circular"}
MODELS = {
    "square": (lambda: UNet(package("square"), padding_mode="reflect"), (16, 8)),
    "circular": (lambda: layers("cubic", CIRCULAR, CIRCULAR | {"transposed": True}), (4, 4, 6)),
    "hexagonal": (lambda: layers("hexagonal", {"stride": 2}, {"transposed": True}), (9, 9)),
    "group": (lambda: layers("group", {}), ()),
    "icosahedral": (sphere, (42,)),
}


@cache
def exported(name):
    model = disturbed(MODELS[name][0]())
    kind = next(module for module in model.children()).in_type
    example, x = (noise(kind, *MODELS[name][1], batch=n, dtype=torch.float32) for n in (2, 3))
    return model, to_plain(model, example[:1]), example, x


@pytest.mark.parametrize("name", [name for name in MODELS if name != "group"])
def test_onnxruntime_gives_the_models_output(name):
    model, plain, example, x = exported(name)
    for found, wanted in zip(in_onnxruntime(plain, example, x), tensors(model(x)), strict=True):
        assert error(found, wanted) < 1e-5


LOAD = """
import sys, torch
sys.modules.update(generated=None, kernelgen=None)
for plain, x, y in torch.load(sys.argv[1], weights_only=False):
    torch.testing.assert_close(plain(x), y)
"""


def test_pickles_load_without_the_package(tmp_path):
    cases = [(plain, x, model(x)) for model, plain, _, x in map(exported, list(MODELS)[1:])]
    _, unet, _, x = exported("square")
    parts = [(part, x, part(x)) for part in (unet.down, unet.middle, unet.side, unet.head)]
    torch.save(cases + parts, tmp_path / "plain.pt")
    python("-c", LOAD, tmp_path / "plain.pt", cwd=tmp_path, PYTHONPATH=None)
    assert error(pickle.loads(pickle.dumps(unet))(x)[1], unet(x)[1]) == 0


@pytest.mark.parametrize(("name", "sides"), [("square", {16, 24, 32}), ("hexagonal", {9, 17, 25})])
def test_another_size_is_right_or_raises(name, sides):
    model, plain, *_ = exported(name)
    for side in range(8, 34):
        x = noise(next(model.children()).in_type, side, side, batch=1, dtype=torch.float32)
        try:
            found = plain(x)
        except (AssertionError, RuntimeError):
            continue
        assert max(map(error, tensors(found), tensors(model(x)))) < 1e-5
        sides = sides - {side}
    assert not sides


def test_one_pool_serves_every_size_down_to_a_pixel():
    pool, x = p4m.MaxPool(p4m.Conv(1, 1).in_type), torch.randn(1, 8, 8, 8)
    assert torch.equal(to_plain(nn.Sequential(pool, pool, pool), x)(x), x.amax((2, 3), True))


def test_refusals():
    conv, x = p4m.Conv(1, 1, stride=2), torch.randn(1, 8, 6, 6)
    with pytest.raises(AssertionError, match="model was made plain for sizes that leave 0"):
        to_plain(conv, x)(torch.randn(1, 8, 6, 7))
    with pytest.raises(ValueError, match=r"model\.0 is called several times"):
        to_plain(nn.Sequential(conv, conv), x)
    with pytest.raises(TypeError, match=r"model\.0 is a graph layer"):
        to_plain(nn.Sequential(molecules.Conv(1, 1)), x)
    with pytest.raises(TypeError, match="needs an example"):
        to_plain(conv)
    conv.register_forward_hook(lambda _, __, y: 2 * y)
    with pytest.raises(ValueError, match="another output"):
        to_plain(conv, x)


def test_a_module_that_the_example_misses_raises_if_it_is_called():
    model = nn.Identity()
    model.spare = p4m.Conv(1, 1, stride=2)
    with pytest.raises(AssertionError, match=r"model\.spare .* did not reach"):
        to_plain(model, torch.ones(1)).spare(torch.ones(1, 8, 4, 4))
