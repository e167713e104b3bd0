"""The output folder: nothing is lost, and nothing half-written is used."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import kernelgen
from kernelgen.emit import folder as writer

from .helpers import P4M, ROOT, grid_spec, python

OLD = grid_spec("C2", Conv=("regular", "regular", 1))
NEW = grid_spec("D1", Conv=("regular", "regular", 3))


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_the_checked_in_package_is_what_its_spec_builds():
    assert kernelgen.build(P4M, ROOT / "generated", check=True) == ROOT / "generated" / "p4m"


def test_builds_do_not_depend_on_the_process(tmp_path):
    for seed in "12":
        python("-m", "kernelgen", "build", P4M, "-o", tmp_path / seed, PYTHONHASHSEED=seed)
    assert contents(tmp_path / "1") == contents(tmp_path / "2") != {}


def test_a_second_build_touches_nothing(tmp_path):
    entry = kernelgen.build(OLD, tmp_path) / "__init__.py"
    entry.write_bytes(entry.read_bytes().replace(b"\n", b"\r\n"))  # as git may check it out
    before = entry.stat().st_mtime_ns
    kernelgen.build(OLD, tmp_path)
    assert entry.stat().st_mtime_ns == before


def test_check_lists_differences_and_writes_nothing(tmp_path):
    with pytest.raises(kernelgen.StaleError, match=r"__init__\.py is missing"):
        kernelgen.build(OLD, tmp_path, check=True)
    assert not list(tmp_path.iterdir())
    before = contents(kernelgen.build(OLD, tmp_path))
    with pytest.raises(kernelgen.StaleError, match=r"_plans\.py differs"):
        kernelgen.build(NEW, tmp_path, check=True)
    assert contents(tmp_path / "kernels") == before


def test_edits_stop_a_build_and_survive_force(tmp_path):
    package = kernelgen.build(OLD, tmp_path)
    for backup, edit in [("_numba.py.bak", b"# mine"), ("_numba.py.1.bak", b"# mine again")]:
        (package / "_numba.py").write_bytes(edit)
        before = contents(package)
        with pytest.raises(kernelgen.OutputError, match=r"_numba\.py: edited"):
            kernelgen.build(NEW, tmp_path)
        assert contents(package) == before
        with pytest.warns(UserWarning, match="kept your file"):
            kernelgen.build(NEW, tmp_path, force=True)
        assert contents(package)[backup] == edit
        kernelgen.build(NEW, tmp_path, check=True)


def test_someone_elses_package_is_not_overwritten(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "__init__.py").write_text("mine")
    with pytest.raises(kernelgen.OutputError, match="not written by kernelgen"):
        kernelgen.build(OLD, tmp_path)
    assert contents(tmp_path) == {"kernels/__init__.py": b"mine"}


def add_to_manifest(package, name, text):
    (package / name).write_text(text)
    manifest = json.loads((package / writer.MANIFEST).read_text())
    manifest[name] = [writer._hash(text.encode())]
    (package / writer.MANIFEST).write_text(json.dumps(manifest))


def test_only_stale_generated_files_are_removed(tmp_path):
    package = kernelgen.build(OLD, tmp_path)
    add_to_manifest(package, "_old.py", "generated")
    add_to_manifest(package, "_changed.py", "generated")
    for name in ("notes.txt", "_runtime/mine.py", "_changed.py"):
        (package / name).write_text("mine")
    with pytest.raises(kernelgen.OutputError, match=r"_changed\.py: edited"):
        kernelgen.build(NEW, tmp_path)
    with pytest.warns(UserWarning, match="_changed"):
        kernelgen.build(NEW, tmp_path, force=True)
    mine = {name for name, content in contents(package).items() if content == b"mine"}
    assert mine == {"notes.txt", "_runtime/mine.py", "_changed.py.bak"}
    assert not (package / "_old.py").exists()


@pytest.mark.parametrize("damage", ["<<<<<<< HEAD", "[]", '{"a": 1}', None])
def test_a_damaged_manifest_costs_no_file(tmp_path, damage):
    package = kernelgen.build(OLD, tmp_path)
    add_to_manifest(package, "../outside.txt", "mine")
    if damage:
        (package / writer.MANIFEST).write_text(damage)
    with pytest.raises(kernelgen.OutputError, match="manifest is damaged"):
        kernelgen.build(OLD, tmp_path)
    with pytest.warns(UserWarning, match="manifest"):
        kernelgen.build(OLD, tmp_path, force=True)
    assert (tmp_path / "outside.txt").read_text() == "mine"


@pytest.mark.parametrize("writes", [1, 2, 4, 20])
def test_an_interrupted_build_is_never_used_and_can_be_run_again(tmp_path, monkeypatch, writes):
    before = contents(kernelgen.build(OLD, tmp_path))
    replace, budget = writer._replace, iter(range(writes))

    def until_the_disk_is_full(*arguments):
        if next(budget, None) is None:
            raise OSError(28, "No space left on device")
        replace(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "_replace", until_the_disk_is_full)
        with pytest.raises(kernelgen.OutputError, match="No space left"):
            kernelgen.build(NEW, tmp_path)
    if any(
        contents(tmp_path / "kernels")[name] != before[name] for name in before if ".py" in name
    ):
        assert "interrupted" in python("-c", "import kernels", cwd=tmp_path, check=False).stderr
    assert contents(kernelgen.build(OLD, tmp_path)) == before


def test_builds_at_once_leave_one_whole_package(tmp_path):
    wanted = [contents(kernelgen.build(spec, tmp_path / "alone")) for spec in (OLD, NEW)]
    with ThreadPoolExecutor(4) as pool:
        (package,) = set(pool.map(lambda spec: kernelgen.build(spec, tmp_path), [OLD, NEW] * 6))
    assert contents(package) in wanted


def test_a_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "kernels").write_text("mine")
    with pytest.raises(kernelgen.OutputError, match="cannot write"):
        kernelgen.build(OLD, tmp_path, force=True)
    assert contents(tmp_path) == {"kernels": b"mine"}


def test_a_running_program_never_mixes_two_builds(tmp_path):
    script = f"""
import kernelgen, torch
kernelgen.build({OLD}, ".")
from kernels import Conv
kernelgen.build({NEW}, ".")
Conv(1, 1, backend="numba")(torch.ones(1, 2, 3, 3))
"""
    assert "rebuilt after its import" in python("-c", script, cwd=tmp_path, check=False).stderr


@pytest.mark.parametrize("is_link", [False, True])
def test_something_in_place_of_an_inner_folder(tmp_path, is_link):
    obstacle, elsewhere = tmp_path / "kernels" / "_runtime", tmp_path / "elsewhere"
    obstacle.parent.mkdir()
    elsewhere.mkdir()
    (elsewhere / "plan.py").write_text("mine")
    obstacle.symlink_to(elsewhere) if is_link else obstacle.write_text("mine")
    with pytest.raises(kernelgen.OutputError, match="_runtime: a file or a link"):
        kernelgen.build(OLD, tmp_path)
    assert {path.name for path in obstacle.parent.iterdir()} == {"_runtime", "__pycache__"}
    with pytest.warns(UserWarning, match=r"_runtime\.bak"):
        kernelgen.build(OLD, tmp_path, force=True)
    kernelgen.build(OLD, tmp_path, check=True)
    assert contents(elsewhere) == {"plan.py": b"mine"}
