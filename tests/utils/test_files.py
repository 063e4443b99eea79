"""The gate through which the package deletes and replaces."""

import ast
import os
import random
import resource
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

import clue_ft
from clue_ft.utils import files
from clue_ft.utils.errors import UserError
from tests.corpus import write

DESTRUCTIVE = {"unlink", "rmtree", "rmdir", "removedirs", "rename", "renames"}
DESTRUCTIVE_IN = {"os": {"remove", "replace"}, "shutil": {"move", "copy", "copy2", "copyfile", "copytree"}}


def destructive_lines(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr=name) if name in DESTRUCTIVE:
                yield node.lineno
            case ast.Attribute(value=ast.Name(id=module), attr=name) if name in DESTRUCTIVE_IN.get(module, ()):
                yield node.lineno
            case ast.ImportFrom(module=module, names=names) if module in DESTRUCTIVE_IN:
                if {alias.name for alias in names} & (DESTRUCTIVE | DESTRUCTIVE_IN[module]):
                    yield node.lineno
            case ast.Call(func=ast.Attribute(attr="replace"), args=[_], keywords=[]):  # a text's takes two
                yield node.lineno


def test_the_search_finds_each_way_to_delete():
    source = "a.unlink()\nos.remove(a)\nfrom shutil import rmtree\na.replace(b)\na.replace(b, c)\nitems.remove(a)"
    assert sorted(destructive_lines(source)) == [1, 2, 3, 4]


def test_no_other_module_deletes_or_renames():
    modules = set(Path(clue_ft.__file__).parent.rglob("*.py")) - {Path(files.__file__)}
    assert [f"{file}:{line}" for file in sorted(modules) for line in destructive_lines(file.read_bytes())] == []


def listing(folder="."):
    return {str(path): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_nested_folder_replaces_another_and_keeps_its_permissions():
    write(Path("model/stale"), "old").parent.chmod(0o700)
    with files.atomic(Path("model")) as scratch:
        write(scratch / "templates/deep/tools.jinja", "new")
    assert listing() == {"model/templates/deep/tools.jinja": "new"}
    assert stat.S_IMODE(Path("model").stat().st_mode) == 0o700


def test_a_link_is_written_through_and_never_deleted_through():
    Path("latest").symlink_to(write(Path("kept/answers"), "old").absolute())
    files.write_text(Path("latest"), "new")
    assert Path("latest").is_symlink()
    Path("folder").mkdir()
    for link in ("folder/inner", "outer"):
        Path(link).symlink_to(Path("kept").absolute())
    for name in ("folder", "outer", "latest", "never there"):
        files.remove(Path(name))
    assert (os.listdir(), listing()) == (["kept"], {"kept/answers": "new"})  # noqa: PTH208


def test_a_pipe_is_not_replaced_and_a_move_replaces_nothing():
    os.mkfifo("pipe")
    with pytest.raises(UserError, match="a pipe or a device"):
        files.write_text(Path("pipe"), "text")
    with pytest.raises(FileExistsError):
        files.move(write(Path("file"), "text"), Path("pipe"))
    assert Path("pipe").is_fifo()


def test_the_longest_name_can_be_written():
    files.write_text(Path("名" * 85), "text")
    assert listing() == {"名" * 85: "text"}


@pytest.mark.parametrize("in_place", [False, True])
def test_a_failure_at_any_rename_leaves_the_old_folder(monkeypatch, in_place):
    for name in "ab":
        write(Path("model", name), "old")
    before, rename = listing(), Path.rename
    for failing in range(4 if in_place else 2):
        calls = iter(range(100))

        def flaky(source, target, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(5, "Input/output error")
            return rename(source, target)

        monkeypatch.setattr(Path, "rename", flaky)
        writer = files.refilling(Path("model"), "ab") if in_place else files.atomic(Path("model"))
        with pytest.raises(UserError, match="Cannot write model: Input/output"), writer as scratch:
            for name in "bc":
                write(scratch / name, "new")
        assert listing() == before


def test_only_the_targets_own_leftovers_are_removed():
    kept = [".m.partial", ".m.notes.partial", ".m2.0123abcd.partial", ".m.x.0123abcd.partial", "m.0123abcd.partial"]
    for name in (*kept, ".m.0123abcd.partial/weights", ".m.89abcdef.old.partial/weights"):
        write(Path(name), "")
    files.remove_leftovers(Path("m"))
    assert sorted(listing()) == sorted(kept)


@contextmanager
def room_for(size):
    """The system itself then fails any write that would make a file larger."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def save_with(library, path):
    numbers = [random.Random(row).random() for row in range(2000)]
    if library == "tokenizers":
        import tokenizers

        tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): row for row, n in enumerate(numbers)})).save(
            str(path)
        )
    elif library == "safetensors":
        import numpy as np
        from safetensors.numpy import save_file

        save_file({"weights": np.array(numbers)}, path)
    elif library == "pyarrow":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table({"numbers": numbers}), path)
    else:
        try:
            files.write_json(path / "inner.json", numbers)
        finally:
            raise AttributeError("a second failure, while closing")


@pytest.mark.parametrize("library", ["tokenizers", "safetensors", "pyarrow", "one that fails twice"])
def test_a_disk_without_room_gets_one_short_error_from_any_library(library):
    write(Path("result"), "old")
    with pytest.raises(UserError, match=r"^Cannot write result: File too large\. Free"):  # noqa: SIM117
        with room_for(1000), files.atomic(Path("result")) as scratch:
            save_with(library, scratch)
    assert listing() == {"result": "old"}


def test_other_errors_pass_unchanged():
    with pytest.raises(UserError, match=r"^row 3"), files.atomic(Path("result")):
        raise UserError("row 3 says No space left on device")
    with pytest.raises(ZeroDivisionError), files.reporting_disk_faults():
        _ = 1 / 0


def test_a_command_names_a_full_disk_whoever_met_it(refusal, monkeypatch):
    def fail(_):
        raise UserError("Install a driver.") from RuntimeError("(sqlite3.OperationalError) database or disk is full")

    monkeypatch.setattr("clue_ft.cli.status.main", fail)
    assert refusal("status", ".").startswith("Cannot write to the disk: No space left on device.")
