"""What every module of a network promises, on every lattice."""

import pickle

import pytest
import torch
from torch import nn

from . import oracle, sphere_oracle
from .helpers import error
from .networks import (
    EXACT,
    GATED,
    MIXED,
    PERMUTED,
    SIZES,
    SPACES,
    asymmetry,
    field_type,
    metric,
    modules,
    noise,
    package,
    scrambled,
    seeded,
)
from .sphere_helpers import sphere

spaces = pytest.mark.parametrize("space", SPACES)


def derivatives(module, x):
    """Return the output, and first and second derivatives along directions that it fixes."""
    x = x.detach().requires_grad_()
    y, inputs = seeded(module, x), [x, *module.parameters()]
    first = torch.autograd.grad(y.sin().sum(), inputs, retain_graph=True)
    (slope,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
    return [y, *first, *torch.autograd.grad(slope.sin().sum(), inputs, materialize_grads=True)]


@spaces
def test_each_module_is_equivariant_at_each_size(space):
    for source, target, module in modules(space):
        for size in SIZES[space]:
            x = noise(module.in_type, size)
            for training in (True, False)[: 1 + hasattr(module, "momentum")]:
                module.train(training)
                assert asymmetry(SPACES[space][1], source, target, module, x) < EXACT, module
            assert module(x).shape[1] == module.out_type.size


@pytest.mark.parametrize("space", ["square", "hexagonal", "cubic"])
def test_both_layouts_are_kept_and_agree(space):
    layout = torch.channels_last_3d if space == "cubic" else torch.channels_last
    for *_, module in modules(space):
        x = noise(module.in_type, SIZES[space][0], batch=2)
        first, last = derivatives(module, x), derivatives(module, x.to(memory_format=layout))
        assert first[0].is_contiguous(), module
        assert last[0].is_contiguous(memory_format=layout), module
        assert max(map(error, last, first)) < EXACT, module


@spaces
def test_empty_batches_zeros_pickles_and_autocast(space):
    for *_, module in modules(space):
        x = noise(module.in_type, SIZES[space][0], channels_last=True)
        twin, y = pickle.loads(pickle.dumps(module)).float(), seeded(module, x)
        with torch.autocast("cpu"):
            assert error(seeded(twin, x.float()), y) < 1e-5, module
            narrow = seeded(twin, x.bfloat16().requires_grad_())
        narrow.sum().backward()
        assert error(narrow, y) < 0.03, module
        assert derivatives(module, x[:0])[0].shape == (0, *y.shape[1:]), module
        assert all(value.isfinite().all() for value in derivatives(module, x * 0)), module


def test_gradients_for_each_sample_under_vmap():
    for *_, module in modules("square"):
        x = noise(module.eval().in_type, (4, 5), channels_last=True).requires_grad_()
        found = torch.func.vmap(torch.func.grad(lambda v, m=module: m(v[None]).sin().sum()))(x)
        assert error(found, torch.autograd.grad(module(x).sin().sum(), x)[0]) < EXACT, module


def test_the_hexagon_hides_what_lies_outside_it():
    for *_, module in modules("hexagonal"):
        if type(module).__name__ not in ("Gate", "NormNonlinearity", "FieldDropout"):
            x = noise(module.in_type, (7, 7))
            y = module(x.masked_fill(oracle.hexagon(x) == 0, torch.nan))
            assert torch.equal(y, oracle.hexagon(module(x))), module


def rows(x, space):
    """Return [batch, pixels, fields, components] of the pixels that count, for two fields."""
    x = x[..., oracle.hexagon(x)[0, 0] != 0] if space == "hexagonal" else x
    return x.reshape(len(x), 2, x.shape[1] // 2, -1).permute(0, 3, 1, 2)


@spaces
def test_batch_norm_takes_the_invariant_mean_and_the_invariant_variance(space):
    group, kind = SPACES[space][1], field_type(space, MIXED)
    norm = package(space).BatchNorm(kind, eps=0, momentum=1).double()
    x = noise(kind, SIZES[space][0])
    found, given = (rows(t, space).flatten(0, 1) for t in (norm(x), x))
    start = 0
    for number, name in enumerate(MIXED.split(" + ")):
        gram = metric(group, name)
        span, start = slice(start, start + len(gram)), start + len(gram)
        average = sum(oracle.representation(group, name, g) for g in oracle.elements(group))
        average = torch.tensor(average / len(oracle.elements(group)))
        centred = given[..., span] - given[..., span].mean(0) @ average.T
        squares = (centred @ gram * centred).sum((0, 2))
        values = len(given) * len(gram)
        assert error(found[..., span], centred / (squares / values).sqrt()[:, None]) < EXACT
        assert error(norm.running_var[:, number], squares / (values - average.trace())) < EXACT


@spaces
def test_sample_norms_are_torchs_on_permuted_fields_and_give_unit_variance_on_others(space):
    own, kind = package(space), field_type(space, PERMUTED)
    x = noise(kind, SIZES[space][0])
    given = rows(x, space)
    expected = nn.functional.layer_norm(given, given.shape[2:])
    assert error(rows(own.LayerNorm(kind).double()(x), space), expected) < EXACT
    large = own.LayerNorm(kind).double()(torch.cat([x] * 400))  # which runs another way
    assert error(rows(large[:3], space), expected) < EXACT
    expected = nn.functional.group_norm(given.transpose(1, 2), 2).transpose(1, 2)
    assert error(rows(own.GroupNorm(kind, 2).double()(x), space), expected) < EXACT

    kind, gram = field_type(space, MIXED), metric(SPACES[space][1], MIXED)
    x = noise(kind, SIZES[space][0])
    for norm, over in (own.LayerNorm(kind, 0), (2, 3)), (own.GroupNorm(kind, 2, 0), (1, 3)):
        y = rows(norm.double()(x), space)
        assert ((y @ gram * y).mean(over) - 1).abs().max() < EXACT
        level = norm._tables.level[0].like(x).view(-1, *[1] * (x.dim() - 2))
        assert error(norm(3 * x + level), norm(x)) < EXACT


def test_gates_and_lengths_follow_their_formulas():
    own, group = package("hexagonal"), SPACES["hexagonal"][1]
    x = noise(field_type("hexagonal", GATED, 1), (3, 3))
    scalar, a, u, v, b, c, w = x.split([1, 1, 2, 2, 1, 1, 6], 1)
    expected = torch.cat([scalar.tanh(), u * a.sigmoid(), v * b.sigmoid(), w * c.sigmoid()], 1)
    assert error(own.Gate(field_type("hexagonal", GATED, 1), torch.tanh)(x), expected) < EXACT

    kind = field_type("hexagonal", "vector", 1)
    length = torch.einsum("bihw,ij,bjhw->bhw", u, metric(group, "vector"), u).sqrt()[:, None]
    assert error(own.GroupPool(kind, "norm")(u), oracle.hexagon(length)) < EXACT
    module = own.NormNonlinearity(kind).double()
    nn.init.constant_(module.bias, -1)
    assert error(module(u), u / length * (length - 1).relu()) < EXACT


def test_dropout_drops_whole_summands():
    dropout = package("square").FieldDropout(field_type("square", PERMUTED), 0.25)
    x = torch.ones(4000, 18, 2, 2)
    y = dropout(x)
    draws = torch.stack([part.flatten(1).unique(dim=1)[:, 0] for part in y.split([1, 8] * 2, 1)])
    assert torch.equal(
        y, draws.T.repeat_interleave(torch.tensor([1, 8] * 2), 1)[..., None, None] * x
    )
    assert ((draws == 0).float().mean(1) - 0.25).abs().max() < 0.03
    assert (draws.corrcoef() - torch.eye(4)).abs().max() < 0.06
    assert abs(y.mean() - 1) < 0.03
    assert dropout.eval()(x) is x


def test_any_axes_may_lead_where_there_is_no_space():
    for *_, module in modules("group"):
        x = noise(module.in_type, (), batch=6)
        assert error(seeded(module, x.view(2, 3, -1)).flatten(0, 1), seeded(module, x)) < EXACT


def test_the_icosahedral_grid():
    own = sphere("C6")
    wind = own.Wind(2, 2).double()
    kind, gate = wind.out_type, own.Gate(wind.out_type)
    assert gate.out_type == wind.in_type
    norms = own.LayerNorm(kind), own.GroupNorm(kind, 2), own.NormNonlinearity(kind)
    model = scrambled(nn.Sequential(wind, *norms, own.FieldDropout(kind, 0.1), gate))
    pool = own.GroupPool(gate.out_type, "norm")
    head = nn.Sequential(model, pool, own.GlobalPool(pool.out_type))
    x = noise(wind.in_type, (42,))
    for symmetry in sphere_oracle.symmetries(own)[5:60:17]:
        moved = sphere_oracle.transform(own, ["vector"], x, symmetry)
        expected = sphere_oracle.transform(own, ["vector"], seeded(model, x), symmetry)
        assert error(seeded(model, moved), expected) < EXACT
        assert error(seeded(head, moved), seeded(head, x)) < EXACT
    assert own.check_equivariance(head, x, verbose=False)
    with pytest.raises(ValueError, match="Put GroupPool before it"):
        own.GlobalPool(kind)


class Everything(nn.Module):
    def __init__(self, space):
        super().__init__()
        own = package(space)
        self.gate = own.Gate(field_type(space, GATED, 4))
        kind, regular = self.gate.out_type, field_type(space, "regular")
        self.channels = regular.size
        self.any = nn.Sequential(
            own.BatchNorm(kind), own.LayerNorm(kind), own.GroupNorm(kind, 2), own.AvgPool(kind)
        )
        self.up = own.Upsample(kind, mode="linear")
        self.last = nn.Sequential(own.NormNonlinearity(kind), own.GroupPool(kind, "norm"))
        self.permuted = nn.Sequential(
            own.BatchNorm(regular), own.MaxPool(regular), own.GlobalPool(regular)
        )

    def forward(self, x):
        y = self.last(self.up(self.any(self.gate(x)), x.shape))
        return y + self.permuted(x[:, : self.channels]).sin().sum(1, keepdim=True)


@pytest.mark.parametrize("space", ["square", "hexagonal"])
def test_compiling_and_exporting(space):
    model = scrambled(Everything(space))
    x = noise(model.gate.in_type, (7, 7), channels_last=space == "square").requires_grad_()
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    found, expected = ((y, *torch.autograd.grad(y.sum(), x)) for y in (compiled(x), model(x)))
    assert max(map(error, found, expected)) < EXACT
    program = torch.export.export(model.eval(), (x.detach(),))
    assert error(program.module()(x), model(x)) < EXACT
    assert {getattr(node.target, "namespace", "aten") for node in program.graph.nodes} == {"aten"}


@pytest.mark.parametrize("space", ["line", "hexagonal", "group"])
def test_the_check_passes_them(space):
    chain = nn.Sequential(*(m for a, b, m in modules(space) if a == b == MIXED))
    x = noise(chain[0].in_type, SIZES[space][-1])
    assert package(space).check_equivariance(chain, x, verbose=False)


@pytest.mark.parametrize(
    ("space", "name", "feature", "arguments", "message"),
    [
        ("square", "GroupNorm", "regular", [3], "must divide the 2 fields"),
        ("square", "Gate", "regular", [], "nothing to gate"),
        ("square", "Gate", MIXED, [], "Add 2 to the layer"),
        ("square", "FieldDropout", "regular", [1.5], "between 0 and 1"),
        ("square", "MaxPool", "vector", [], "Use AvgPool"),
        ("square", "MaxPool", "regular", [(2, 3)], "kernel_size must be equal"),
        ("square", "AvgPool", "regular", [3, 1, 2], "at most half"),
        ("square", "Upsample", "regular", [(2, 3)], "scale_factor must be equal"),
        ("square", "Upsample", "regular", [2, "bicubic"], "'nearest', 'linear'"),
        ("square", "GlobalPool", "vector", ["max"], "reduce='mean'"),
        ("hexagonal", "MaxPool", "regular", [2], "must be odd"),
    ],
)
def test_misuse_is_explained(space, name, feature, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(package(space), name)(field_type(space, feature), *arguments)
