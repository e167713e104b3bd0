"""Imported layers and tensors, against the real escnn."""

import copy
import io
import re
from functools import cache

import numpy as np
import pytest
import torch
import yaml

from .helpers import error, load_sharing_runtime
from .lattices import spec_of
from .peers import real_escnn

escnn = real_escnn()
gspaces, enn = escnn.gspaces, escnn.nn

C4, D4 = gspaces.rot2dOnR2(4), gspaces.flipRot2dOnR2(4)
PLANAR = [
    ("regular", "regular", 3),
    ("trivial", "regular", 5),
    ("trivial + vector + regular", "pseudoscalar + 2 * regular", 3),
    ("regular", "trivial + regular", 2),
]


@cache
def package(name, layers=tuple(PLANAR), **domain):
    return load_sharing_runtime(spec_of({"type": "grid", "group": name, **domain}, layers))


def regular(space, fields):
    return enn.FieldType(space, [space.regular_repr] * fields)


def trained(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    return module


def difference(ours, layers, theirs, *size):
    """Run both sides on one input, and return the greatest error relative to the output."""
    layers = torch.nn.Sequential(*layers)
    x = theirs.in_type(torch.randn(2, theirs.in_type.size, *size))
    y = layers(ours.from_escnn(layers[0].in_type, x))
    found, wanted = ours.to_escnn(layers[-1].out_type, y, theirs.out_type).tensor, theirs(x).tensor
    assert found.shape == wanted.shape
    return (found - wanted).abs().max() / wanted.abs().max()


def imported_difference(ours, cls, theirs, *size):
    layer = ours.from_escnn(cls, trained(theirs), size or None, backend="torch")
    return difference(ours, [layer], theirs, *size)


@pytest.mark.parametrize(("name", "space", "dimension"), [("C4", C4, 36), ("D4", D4, 72)])
def test_escnns_kernels_lie_inside_ours(name, space, dimension):
    """With every frequency allowed they are all of ours, and by default two thirds."""
    ours, ranks = package(name), []
    for options in ({}, {"frequencies_cutoff": lambda r: 4}):
        theirs, weights = enn.R2Conv(regular(space, 1), regular(space, 1), 3, **options), []
        for unit in torch.eye(len(theirs.weights)):
            theirs.weights.data = unit
            layer = ours.from_escnn(ours.L0, theirs, backend="torch")
            assert difference(ours, [layer], theirs, 3, 3) < 1e-5
            weights.append(layer.weight.detach().flatten())
        ranks.append(torch.linalg.matrix_rank(torch.stack(weights), rtol=1e-5))
    assert ours.L0.plan.dimension == dimension
    assert ranks == [dimension * 2 // 3, dimension]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bias": False, "padding": 1},
        {"groups": 2, "dilation": 2, "padding": 3},
        {"stride": 2, "padding": 1},
        {"stride": 3, "padding": 0, "padding_mode": "circular"},
        *({"padding": 2, "padding_mode": mode} for mode in ("reflect", "replicate", "circular")),
    ],
    ids=str,
)
@pytest.mark.parametrize(("name", "space"), [("C4", C4), ("D4", D4)])
def test_settings_carry_over(name, space, options):
    theirs = enn.R2Conv(regular(space, 4), regular(space, 6), 3, **options)
    assert imported_difference(package(name), package(name).L0, theirs, 9, 15) < 1e-5


@pytest.mark.parametrize("options", [{}, {"stride": 2, "padding": 1}, {"stride": 3, "groups": 2}])
def test_transposed_layers_keep_escnns_size(options):
    theirs = enn.R2ConvTransposed(regular(D4, 4), regular(D4, 2), 3, **options)
    ours, x = package("D4"), torch.randn(1, 32, 3, 6)
    layer = ours.from_escnn(ours.L0, trained(theirs), backend="torch")
    assert difference(ours, [layer], theirs, 4, 5) < 1e-5
    assert error(ours.to_plain(layer, x)(x), layer(x)) < 1e-5


@pytest.mark.parametrize(
    ("name", "space", "sign"),
    [
        ("C4", C4, (0,)),
        ("D4", D4, (1, 0)),
        ("D4", gspaces.flipRot2dOnR2(4, axis=np.pi / 4), (1, 0)),
        ("D1", gspaces.flip2dOnR2(), (1,)),
    ],
)
def test_mixed_types_in_any_order(name, space, sign):
    scalar, vector, whole = space.trivial_repr, space.basespace_action, space.regular_repr
    source = enn.FieldType(space, [whole, vector, vector, scalar, whole, scalar])
    target = enn.FieldType(space, [whole] * 4 + [space.irrep(*sign)] * 2)
    theirs = enn.R2Conv(source, target, 3)
    assert imported_difference(package(name), package(name).L2, theirs, 5, 6) < 1e-5


def test_irreps_and_quotients():
    ours = package("D4", (("E + B1 + B2", "quotient(m) + quotient(r m) + A2", 3),))
    source = [D4.irrep(0, 2), D4.irrep(1, 1), D4.irrep(1, 2)]
    target = [D4.quotient_repr((1, 1)), D4.irrep(1, 0), D4.quotient_repr((0, 1))]
    theirs = enn.R2Conv(enn.FieldType(D4, source), enn.FieldType(D4, target), 3)
    assert imported_difference(ours, ours.L0, theirs, 5, 6) < 1e-5


def test_a_vector_follows_the_tensors_axes():
    ours = package("D4", (("vector", "trivial", 3),))
    right_and_up = enn.FieldType(D4, [D4.basespace_action])(torch.eye(2).view(2, 2, 1, 1))
    found = ours.from_escnn(ours.L0(1, 1).in_type, right_and_up)
    assert torch.allclose(found.view(2, 2), torch.tensor([[0.0, 1], [-1, 0]]), atol=1e-7)


@pytest.mark.parametrize(("name", "space"), [("D4", D4), ("C4", gspaces.rot2dOnR2(8))])
@pytest.mark.parametrize("training", [False, True])
def test_a_whole_block_moves(name, space, training):
    ours, image, hidden = (
        package(name),
        enn.FieldType(space, [space.trivial_repr]),
        regular(space, 3),
    )
    theirs = enn.SequentialModule(
        enn.R2Conv(image, hidden, 5, padding=2),
        enn.InnerBatchNorm(hidden, momentum=0.7),
        enn.ReLU(hidden),
        enn.R2Conv(hidden, hidden, 3, stride=2),
        enn.GroupPooling(hidden),
    )
    trained(theirs)(image(torch.randn(4, 1, 9, 9)))
    theirs.train(training and name == "D4")  # C8's fields are split, and so measured apart
    lift, norm, _, conv, pool = theirs.children()
    first = ours.from_escnn(ours.L1, lift, backend="torch")
    second = ours.from_escnn(ours.L0, conv, 9, backend="torch")
    layers = [first, ours.from_escnn(first.out_type, norm), torch.nn.ReLU(), second]
    layers.append(ours.from_escnn(second.out_type, pool))
    assert difference(ours, layers, theirs, 9, 9) < 1e-5
    assert ours.check_equivariance(torch.nn.Sequential(*layers), torch.randn(2, 1, 9, 9))


def test_a_norm_of_mixed_fields():
    ours = package("D4")
    kind = enn.FieldType(D4, [D4.regular_repr, D4.trivial_repr, D4.trivial_repr, D4.regular_repr])
    theirs = trained(enn.InnerBatchNorm(kind))
    theirs(kind(3 * torch.randn(4, kind.size, 3, 3) + 1))
    our_type = ours.L3(1, 2, padding=0).out_type
    assert difference(ours, [ours.from_escnn(our_type, theirs.eval())], theirs, 3, 3) < 1e-5
    with pytest.raises(ValueError, match="another order"):
        ours.from_escnn(our_type, enn.GroupPooling(kind))


def test_a_restriction_between_imported_layers():
    wide, narrow, kind = package("D4"), package("C4"), regular(D4, 2)
    step = enn.RestrictionModule(kind, (None, 4))
    before, after = enn.R2Conv(kind, kind, 3), enn.R2Conv(step.out_type, step.out_type, 3)
    first = wide.from_escnn(wide.L0, before, backend="torch")
    last = narrow.from_escnn(narrow.L0, after, backend="torch")
    layers = [first, wide.from_escnn((first.out_type, last.in_type), step), last]
    assert difference(wide, layers, enn.SequentialModule(before, step, after), 6, 6) < 1e-5


def test_octahedral_volumes():
    layers = ("trivial + vector", "regular", 3), ("regular", "regular", 3)
    ours, space = package("O", layers, dims=3), gspaces.octaOnR3()
    source = enn.FieldType(space, [space.basespace_action, space.trivial_repr])
    lift = enn.R3Conv(source, regular(space, 2), 3, padding=1, stride=2)
    up = enn.R3ConvTransposed(lift.out_type, regular(space, 1), 3, stride=2)
    theirs = trained(enn.SequentialModule(lift, enn.ReLU(lift.out_type), up))
    first = ours.from_escnn(ours.L0, lift, (3, 5, 7), backend="torch")
    layers = [first, torch.nn.ReLU(), ours.from_escnn(ours.L1, up, backend="torch")]
    assert difference(ours, layers, theirs, 3, 5, 7) < 1e-5


@pytest.mark.parametrize("name", ["C4", "O"])
def test_linear_layers_follow_convolutions(name):
    space = C4 if name == "C4" else gspaces.octaOnR3()
    ours = package(name, (("regular", "regular", None),), type="group")
    kind = regular(gspaces.no_base_space(space.fibergroup), 2)
    assert imported_difference(ours, ours.L0, enn.Linear(kind, kind)) < 1e-5
    grid = package(name, (("regular", "regular", 1),), dims=space.dimensionality)
    x = torch.randn(1, kind.size, *[1] * space.dimensionality)
    pooled = grid.from_escnn(grid.L0(2, 2).in_type, regular(space, 2)(x)).flatten(1)
    assert torch.equal(pooled, ours.from_escnn(ours.L0(2, 2).in_type, kind(x.flatten(1))))


def test_an_off_centre_stride_is_refused_at_import_and_at_any_later_call():
    ours, theirs = package("D4"), enn.R2Conv(regular(D4, 1), regular(D4, 1), 3, 1, stride=2)
    with pytest.raises(ValueError, match="Pass input_size"):
        ours.from_escnn(ours.L0, theirs)
    with pytest.raises(ValueError, match=r"\[9, 32\].* off centre.* 31 and 33"):
        ours.from_escnn(ours.L0, theirs, (9, 32))
    torch.save(ours.from_escnn(ours.L0, theirs, 9, backend="torch"), file := io.BytesIO())
    layer = copy.deepcopy(torch.load(io.BytesIO(file.getvalue()), weights_only=False))
    assert difference(ours, [layer], theirs, 5, 11) < 1e-5
    for module in (layer, ours.to_plain(layer, torch.randn(1, 8, 9, 9))):
        with pytest.raises((ValueError, AssertionError), match=r"off centre|leave 1"):
            module(torch.randn(1, 8, 8, 8))


def test_dtype_mode_and_frozen_weights_carry_over_and_no_random_number_is_drawn():
    # A copy, since escnn's layers share their basis.
    ours, theirs = package("D4"), copy.deepcopy(conv(D4)).double().eval()
    theirs.weights.requires_grad_(False)
    state = torch.get_rng_state()
    layer = ours.from_escnn(ours.L0, theirs)
    assert torch.equal(state, torch.get_rng_state())
    assert (layer.weight.dtype, layer.training) == (torch.float64, False)
    assert (layer.weight.requires_grad, layer.bias.requires_grad) == (False, True)


def conv(source, target=None, size=3, **options):
    space = source if isinstance(source, gspaces.GSpace) else source.gspace
    source = regular(space, 1) if source is space else source
    return enn.R2Conv(source, target or regular(space, 1), size, **options)


def damaged(name, value):
    layer = conv(D4).eval()
    getattr(layer, name).data.view(-1)[0] += value
    return layer


REFUSED = {
    "stencil is 5x5, but that of L0 is 3x3": lambda: conv(D4, size=5),
    "has 4 elements that map pixels to pixels": lambda: conv(C4),
    "match no summand of the feature 'regular'": lambda: conv(D4.type(D4.irrep(1, 1))),
    "filter lies outside": lambda: damaged("filter", 1e-3),
    "filter holds NaN": lambda: damaged("filter", torch.nan),
    "bias lies outside": lambda: damaged("expanded_bias", 1),
    "multiples of its stride": lambda: conv(D4, stride=2, padding=1, padding_mode="circular"),
    "on one side only": lambda: enn.R2ConvTransposed(
        regular(D4, 1), regular(D4, 1), 3, stride=2, output_padding=1
    ),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals_give_their_reason(reason):
    with pytest.raises(ValueError, match=f"cannot import this R2Conv.*{reason}"):
        package("D4").from_escnn(package("D4").L0, REFUSED[reason](), 9)


def test_other_mistakes():
    ours, nine = package("D4"), enn.FieldType(D4, [D4.trivial_repr] * 9)
    with pytest.raises(ValueError, match=r"holds 9 x trivial \+ 0 x regular"):
        ours.from_escnn(ours.L3(1, 1, padding=0).out_type, nine(torch.ones(1, 9, 1, 1)))
    with pytest.raises(ValueError, match="lacks this group's element"):
        package("D1").from_escnn(package("D1").L0, conv(gspaces.flip2dOnR2(axis=0.0)))
    with pytest.raises(ValueError, match="has 8 channels, but 2 x regular has 16"):
        ours.from_escnn(ours.L0(2, 2).in_type, enn.InnerBatchNorm(regular(D4, 1)))
    with pytest.raises(TypeError, match="expects a layer's class"):
        ours.from_escnn(ours.L0(1, 1), conv(D4))
    with pytest.raises(TypeError, match="got Linear"):
        ours.from_escnn(ours.L0, torch.nn.Linear(1, 1))


STEERABLE = {
    "C8": (lambda: gspaces.rot2dOnR2(8), "irrep(0) + irrep(1) + irrep(3) + irrep(4)"),
    "D6": (lambda: gspaces.flipRot2dOnR2(6, 0.0), "irrep(0, 0) + irrep(1, 1) + irrep(1, 2)"),
    "SO2": (lambda: gspaces.rot2dOnR2(-1, 3), "irrep(0) + irrep(1) + irrep(3)"),
    "O2": (lambda: gspaces.flipRot2dOnR2(-1, 2), "irrep(1, 0) + irrep(1, 1) + irrep(1, 2)"),
    "SO3": (lambda: gspaces.rot3dOnR3(2), "irrep(1) + irrep(2)"),
    "O3": (lambda: gspaces.flipRot3dOnR3(1), "irrep(0, 1) + irrep(1, 1)"),
}


@pytest.mark.parametrize("name", STEERABLE)
def test_steerable_irreps_are_matched_under_the_whole_group(name):
    """The grid's own symmetries cannot tell irrep(1) from irrep(3), or irrep(0) from irrep(4)."""
    space, feature = STEERABLE[name][0](), STEERABLE[name][1]
    names = [tuple(map(int, re.findall(r"\d", part))) for part in feature.split("+")]
    kind = space.type(*(space.irrep(*numbers) for numbers in reversed(names)))
    axes = space.dimensionality
    ours, conv = package(name, ((feature, feature, 3),), dims=axes), getattr(enn, f"R{axes}Conv")
    assert imported_difference(ours, ours.L0, conv(kind, kind, 3), *[4] * axes) < 1e-5


def test_a_steerable_layer_needs_its_whole_group_and_names_the_rings_that_it_lacks():
    def steerable(**rings):
        layer = {"in": "trivial", "out": "regular", "size": 3, **rings}
        return load_sharing_runtime(
            {"domain": {"type": "grid", "group": "C8"}, "layers": {"L": layer}}
        )

    ours, space = steerable(), gspaces.rot2dOnR2(8)
    with pytest.raises(ValueError, match=r"C4.* lacks this group's element"):
        ours.from_escnn(ours.L(1, 1).out_type, regular(C4, 2)(torch.ones(1, 8, 1, 1)))
    theirs = enn.R2Conv(space.type(space.trivial_repr), regular(space, 2), 3, dilation=2)
    with pytest.raises(ValueError, match="lies outside") as refusal:
        ours.from_escnn(ours.L, theirs)
    ours = steerable(**yaml.safe_load("{" + str(refusal.value).split("`")[1] + "}"))
    assert imported_difference(ours, ours.L, theirs, 6, 6) < 1e-5


@pytest.mark.parametrize(
    ("name", "space"), [("D4", gspaces.flipRot2dOnR2(4, np.pi / 4)), ("C4", gspaces.rot2dOnR2(8))]
)
def test_a_linear_layer_follows_the_gspace_that_it_is_given(name, space):
    grid, rows = package(name), package(name, (("regular", "regular", None),), type="group")
    kind = regular(gspaces.no_base_space(space.fibergroup), 2)
    theirs, x = trained(enn.Linear(kind, kind)), torch.randn(3, 16, 1, 1)
    layer = rows.from_escnn(rows.L0, theirs, backend="torch", space=space)
    pooled = grid.from_escnn(grid.L0(layer.in_fields, 1).in_type, regular(space, 2)(x)).flatten(1)
    assert torch.equal(pooled, rows.from_escnn(layer.in_type, kind(x.flatten(1)), space=space))
    found = rows.to_escnn(layer.out_type, layer(pooled), kind, space=space)
    assert error(found.tensor, theirs(kind(x.flatten(1))).tensor) < 1e-5
    with pytest.raises(ValueError, match="space must be a gspace of"):
        rows.from_escnn(rows.L0, theirs, space=C4)
    if name == "D4":
        with pytest.raises(ValueError, match="where its mirrors lie"):
            rows.from_escnn(rows.L0, theirs)
