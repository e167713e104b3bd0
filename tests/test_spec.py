"""Specs as people write and save them, right and wrong."""

import codecs
from collections import OrderedDict

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelgen
from kernelgen.pipeline import compile_spec

from .helpers import grid_spec

SPEC = """\
name: p4m
domain:
  type: grid
  group: D4
layers:
  Lift: {in: trivial, out: regular, size: 3}
  Conv: {in: regular, out: regular, size: 1}
"""


def digest(tmp_path, content, name="spec.yaml"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return compile_spec(path).package().digest


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + SPEC.encode(),
        SPEC.encode("utf-16"),
        SPEC.replace("\n", "\r\n"),
        SPEC.replace("\n", "  \n\n").rstrip(),
        f"# a header, ünïcode\n---\n{SPEC}---\n",
        SPEC.replace("D4", "d4").replace("regular", "Regular").replace("domain", "DOMAIN"),
        SPEC.replace("size: 3", "size: '3'").replace("size: 1", "size: [1, 1.0]"),
        SPEC.replace("in: regular", "in: [regular]"),
        SPEC.replace("  group", "  dims: 2\n  lattice: square\n  group"),
        SPEC.replace("Lift: ", "Lift: &base ").replace(
            "in: regular, out: regular", "<<: *base, in: regular"
        ),
        SPEC.replace("Conv: {", "Conv:\n    ").replace(
            "regular, out: regular, size: 1}", "regular\n    out: regular\n    size: 1"
        ),
    ],
)
def test_the_way_a_file_is_saved_changes_nothing(tmp_path, content):
    assert digest(tmp_path, content) == digest(tmp_path, SPEC)


def test_a_mapping_and_the_files_name_serve_too(tmp_path):
    mapping = OrderedDict(yaml.safe_load(SPEC))
    mapping["layers"]["Lift"]["size"] = np.int64(3)
    unnamed = SPEC.replace("name: p4m\n", "")
    assert compile_spec(mapping).package().digest == digest(tmp_path, unnamed, "p4m.yml")


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("layers:", "layer:", 5, ["unknown key 'layer'", "Did you mean 'layers'?"]),
        ("size: 3", "sise: 3", 6, ["layers.Lift", "'sise'", "in, out, size"]),
        (", size: 3", "", 6, ["missing key 'size'", "found in, out", "'size: 3'"]),
        ("  type: grid\n", "", 3, ["missing key 'type'", "'type: grid'"]),
        ("type:", "typ:", 3, ["missing key 'type'", "'typ'"]),
        ("  group: D4\n", "", 3, ["missing key 'group'"]),
        ("Conv:", "Lift:", 7, ["repeated key 'Lift'", "line 6"]),
        ("size: 3", "size: 3, Size: 5", 6, ["repeated key 'Size'"]),
        ("D4", "E5", 4, ["unknown group 'E5'", "C4", "D4"]),
        ("D4", "", 4, ["found nothing", "D4"]),
        ("grid", "gird", 3, ["unknown type 'gird'", "'grid'"]),
        ("  group", "  dims: 4\n  group", 4, ["found '4'", "from 1 to 3"]),
        ("in: trivial", "in: regualr", 6, ["unknown feature 'regualr'", "'regular'", "B2"]),
        ("in: trivial", "in: []", 6, ["empty list"]),
        ("in: trivial", "in: {a: b}", 6, ["found a mapping", "'regular'"]),
        ("in: trivial", "in: &loop [*loop]", 6, ["found a list"]),
        ("Lift: {", "Lift: &loop {<<: *loop, ", 6, ["into itself"]),
        (
            "in: regular, out: regular",
            "in: trivial, out: vector",
            7,
            ["no possible weights", "larger size"],
        ),
        ("size: 3", "size: 0", 6, ["found '0'", "from 1 to 63"]),
        ("size: 3", "size: 1:2", 6, ["found '1:2'"]),
        ("size: 3", "size: 1000000", 6, ["from 1 to 63"]),
        ("size: 3", "size: [3, 5]", 6, ["swaps the axes", "size: 5"]),
        ("size: 3", "size: [3, 3, 3]", 6, ["[height, width]"]),
        ("in: trivial", f"in: [{'regular, ' * 130}]", 6, ["over 1024 components"]),
        (
            "regular, size: 1",
            "[regular, regular, regular], size: 63",
            7,
            ["over the limit of 524,288"],
        ),
        ("Conv:", "my-conv:", 7, ["'my-conv' is no Python identifier", "'my_conv'"]),
        ("Conv:", "3x3:", 7, ["no Python identifier", "'my_3x3'"]),
        ("Conv:", "class:", 7, ["keyword"]),
        ("Conv:", "_plans:", 7, ["starts with '_'"]),
        ("Conv:", "BatchNorm:", 7, ["its own BatchNorm"]),
        ("Conv:", '"A(object): pass\\nimport os #":', 7, ["no Python identifier"]),
        ("p4m", "../elsewhere", 1, ["no Python identifier", "'elsewhere'"]),
        ("  group", "\tgroup", 4, ["invalid YAML", "not tabs"]),
        ("size: 3}", "size: 3", 7, ["invalid YAML", "line 6"]),
        ("size: 1}\n", "size: 1}\n---\nname: b\n", 9, ["second YAML document"]),
        (SPEC, "", 1, ["empty", "kernelgen init grid"]),
        (SPEC, "- a\n- b\n", 1, ["found a list", "domain, layers"]),
        (SPEC, "[" * 5000, 1, ["nested too deeply"]),
        (SPEC[SPEC.index("layers") :], "layers: {}", 5, ["found 0 layers"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_fault_is_named_with_its_place_and_a_cure(tmp_path, old, new, line, words):
    with pytest.raises(kernelgen.SpecError) as caught:
        digest(tmp_path, SPEC.replace(old, new))
    assert str(caught.value).startswith(f"{tmp_path / 'spec.yaml'}:{line}:")
    assert [word for word in words if word not in str(caught.value)] == []


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (SPEC.replace("name: p4m\n", ""), "my-spec.yaml", "Add 'name: my_spec'"),
        (f"{SPEC}# caf\xe9".encode("latin-1"), "spec.yaml", r"spec\.yaml:8: .*UTF-8"),
        (SPEC + "#" * 2**18, "spec.yaml", "limit of 256 KiB"),
        (SPEC.replace("p4m", r'"\U7FFFFFFF"'), "spec.yaml", "names no character"),
    ],
    ids=["name", "encoding", "size", "escape"],
)
def test_faults_of_the_file_itself(tmp_path, content, name, message):
    with pytest.raises(kernelgen.SpecError, match=message):
        digest(tmp_path, content, name)


def test_a_fault_in_a_mapping_is_named_by_its_keys():
    with pytest.raises(kernelgen.SpecError, match=r"^spec: layers\.L\.size: found '2\.5'"):
        kernelgen.inspect(grid_spec("D4", L=("regular", "regular", 2.5)))


def test_a_spec_cannot_run_code(tmp_path):
    marker = tmp_path / "ran"
    with pytest.raises(kernelgen.SpecError, match="plain data"):
        digest(tmp_path, SPEC.replace("D4", f"!!python/object/apply:os.mkdir ['{marker}']"))
    assert not marker.exists()


def test_awkward_but_valid_names_work():
    names = ["on", "Conv", "conv", "Größe", "Grüße", "卷积", "torch", "tuple", "regular", "gather"]
    package = kernelgen.load(grid_spec("C2", **dict.fromkeys(names, ("trivial", "regular", 1))))
    assert [getattr(package, name)(1, 1).plan.name for name in names] == names


@settings(max_examples=300)
@given(
    st.integers(0, len(SPEC)),
    st.integers(0, 6),
    st.text("{}[]:,&*!|>'\"#-?%<\\ \n\t\0a1é", max_size=5),
)
def test_any_typo_builds_or_is_refused_with_a_line(tmp_path, start, length, text):
    try:
        message = digest(tmp_path, SPEC[:start] + text + SPEC[start + length :])
    except kernelgen.SpecError as error:
        message = str(error).removeprefix(f"{tmp_path / 'spec.yaml'}:")
    assert message[0].isdigit() or len(message) == 16
