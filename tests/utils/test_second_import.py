"""A second import shows what a module has read that the script imported itself, and harms nothing."""

import dbm
import importlib
import os
import shelve
import sys
from pathlib import Path
from unittest import mock

import pytest

from clue_ft.plugins import comparison, source_code
from clue_ft.plugins.comparison import called_by_script
from clue_ft.plugins.plugin import import_plugin
from clue_ft.plugins.readings import readings_of
from tests.corpus import write


@pytest.fixture
def program(module, monkeypatch):
    """Imports a module as a new script would. Gives the files and the settings that its plug-in's run depends on."""

    def run(code, before=lambda: None):
        monkeypatch.setattr(source_code, "_IMPORTED", {})
        monkeypatch.setattr("clue_ft.plugins.readings._readings", {})
        module("own", f"import os, pathlib, subprocess, sys, helper\n{code}\ndef loss(): return K")
        module("helper", "ALL = []\nNAME = 'k.txt'\ndef save_dir(): return '.'")
        sys.path.insert(0, str(Path.cwd()))
        importlib.invalidate_caches()
        for name in ("own", "helper"):
            sys.modules.pop(name, None)
        before()
        importlib.import_module("own")
        with called_by_script():
            plugin = import_plugin("loss", "own.loss", {})
            return readings_of(plugin.readers), plugin.ambient.settings()

    return run


@pytest.mark.parametrize(
    "code",
    [
        "def build(): return pathlib.Path('k.txt').read_text()\nK = build()",
        "class K:\n    words = pathlib.Path('k.txt').read_text()",
        "def K(words=pathlib.Path('k.txt').read_text()): return words",
        "def save_dir(): return '.'\nK = pathlib.Path(save_dir(), 'k.txt').read_text()",
        "K = pathlib.Path(helper.save_dir(), 'k.txt').read_text()",
        "def made():\n    os.makedirs('logs', exist_ok=True)\n    return pathlib.Path('k.txt').read_text()\nK = made()",
        "K = []\nfor name in ['k.txt']:\n    pathlib.Path('log').touch()\n    K.append(pathlib.Path(name).read_text())",
        "def build():\n    global K\n    os.system('cd .')\n    K = pathlib.Path('k.txt').read_text()\nbuild()",
        "try:\n    open('log', 'w').close()\n    K = pathlib.Path('k.txt').read_text()\nexcept OSError:\n    K = ''",
        "K = subprocess.check_output([sys.executable, '-c', 'print(open(\"k.txt\").read())'])",
    ],
)
def test_an_edit_to_what_the_scripts_own_import_has_read_counts(program, code):
    write(Path("k.txt"), "1")
    first = program(code)
    assert program(code) == first
    write(Path("k.txt"), "2")
    assert program(code) != first


@pytest.mark.parametrize(
    "code",
    [
        "import functools\n@functools.cache\ndef K(): return pathlib.Path('k.txt').read_text()",
        "import functools\ndef read(): return pathlib.Path('k.txt').read_text()\nK = functools.lru_cache(1)(read)",
        "W = None\ndef K():\n    global W\n    W = W or pathlib.Path('k.txt').read_text()",
        "W = {}\ndef text(): return pathlib.Path('k.txt').read_text()\ndef K(): W or W.update(k=text())",
    ],
)
def test_so_does_one_to_what_a_trial_call_has_read_and_kept(program, code):
    def trial():
        importlib.import_module("own").loss()()

    write(Path("k.txt"), "1")
    first = program(code, trial)
    assert program(code, trial) == first
    write(Path("k.txt"), "2")
    assert program(code, trial) != first


@pytest.mark.parametrize("opening", ["shelve.open('store')", "shelve.open('store', 'n')", "dbm.open('store', 'c')"])
def test_a_database_is_written_once(program, opening):
    program(f"import dbm, shelve\nK = 1\nwith {opening} as store: store['by'] = str(os.getpid())")
    with (shelve if "shelve" in opening else dbm).open("store", "r") as store:
        assert int(store["by"]) == os.getpid()


def test_so_does_a_file_that_the_script_chose_through_a_helper(program):
    def choose():
        importlib.import_module("helper").NAME = "other.txt"

    write(Path("k.txt"), "1")
    write(Path("other.txt"), "2")
    first = program("K = pathlib.Path(helper.NAME).read_text()", choose)
    write(Path("other.txt"), "3")
    assert program("K = pathlib.Path(helper.NAME).read_text()", choose) != first


def test_a_modules_change_to_a_helper_is_made_once(program):
    write(Path("k.txt"), "1")
    program("K = pathlib.Path('k.txt').read_text()\nhelper.ALL.append(K)")
    assert sys.modules["helper"].ALL == ["1"]


def test_a_log_a_temporary_folder_and_a_draw_are_no_settings(program):
    code = "import random, tempfile\nK = [random.random()]\nTMP = tempfile.mkdtemp(dir='.')\nLOG = open('log', 'w')"
    assert program(f"{code}\nwith tempfile.TemporaryDirectory() as gone: pass") == ({}, {})
    sys.modules["own"].LOG.close()


@pytest.mark.parametrize("kind", ["TemporaryDirectory", "NamedTemporaryFile", "TemporaryFile", "SpooledTemporaryFile"])
def test_a_temporary_object_that_the_module_keeps_is_no_setting(program, kind):
    code = f"import tempfile\nK = 1\nTMP = tempfile.{kind}(dir='.')"
    found = program(code)
    with sys.modules["own"].TMP:
        assert found == ({}, {})


def test_a_module_that_calls_nothing_as_it_is_imported_is_imported_once(program, monkeypatch):
    monkeypatch.setattr(comparison, "import_again", None)
    assert program("K = dict(a=1)\ndef later(): return open('k.txt')") == ({}, {})


def test_a_module_that_trains_as_it_is_imported_does_so_once(module):
    module(
        "eager",
        """
        from clue_ft.plugins.comparison import called_by_script
        from clue_ft.plugins.plugin import import_plugin
        import pathlib
        K = list(pathlib.Path("k.txt").read_text())
        def loss(): return K
        list.clear(K)
        with called_by_script():
            pathlib.CALLS.append(import_plugin("loss", "eager.loss", {}).ambient.settings())
        """,
    )
    write(Path("k.txt"), "1")
    sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    with mock.patch("pathlib.CALLS", [], create=True) as calls:
        importlib.import_module("eager")
    assert calls == [{}]


def users_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*") if "__pycache__" not in path.parts}


@pytest.mark.parametrize(
    "effect",
    [
        "open('kept.txt', 'w').close()",
        "with open('kept.txt', 'a') as file: file.write('again')",
        "logging.FileHandler('kept.txt', 'w').close()",
        "pathlib.Path('kept.txt').unlink(missing_ok=True)",
        "os.replace('other.txt', 'kept.txt')",
        "shutil.rmtree('folder', ignore_errors=True)",
        "os.system('echo again > kept.txt')",
        "def start(): sqlite3.connect('kept.txt').execute('create table t(a)')\nstart()",
        "from safetensors.numpy import save_file\ndef start(): save_file({}, 'kept.txt')\nstart()",
        "tempfile.mkdtemp(dir='folder')",
        "print('imported')",
    ],
)
def test_a_second_import_leaves_the_users_files_alone_and_sees_what_is_read_later(module, monkeypatch, capfd, effect):
    monkeypatch.setattr(source_code, "_IMPORTED", {})
    imports = "import logging, os, pathlib, shutil, sqlite3, tempfile"
    module("writer", f"{imports}\n{effect}\nK = list(open('k.txt'))\ndef loss(): return K")
    sys.path.insert(0, str(Path.cwd()))
    files = [Path(name) for name in ("k.txt", "kept.txt", "other.txt", "folder/kept.txt")]
    for file in files:
        write(file, "")
    write(Path("k.txt"), "1")
    importlib.invalidate_caches()
    list.clear(importlib.import_module("writer").K)
    for file in files[1:]:
        write(file, "" if "sqlite3" in effect else file.name)  # an empty file is a database
    before = users_files()
    capfd.readouterr()
    with called_by_script():
        plugin = import_plugin("loss", "writer.loss", {})
    assert users_files() == before
    assert not capfd.readouterr().out
    assert Path("k.txt") in readings_of(plugin.readers)
    assert list(plugin.ambient.settings()) == ["writer.K"]
