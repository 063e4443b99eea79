"""However a script changes a plug-in's loaded value, that counts. The import to compare it with harms nothing."""

import importlib
import operator
import pickle
import random
import sys
from pathlib import Path
from types import FunctionType
from unittest import mock

import pytest

from clue_ft.plugins import caller, comparison, source_code
from clue_ft.plugins.comparison import called_by_script
from clue_ft.plugins.constants import constants_of
from clue_ft.plugins.plugin import import_plugin
from clue_ft.plugins.readings import readings_of
from clue_ft.plugins.source_code import read_sources
from clue_ft.results.folder import RunFolder
from tests.corpus import write
from tests.helpers import logged

SOURCE = """
from __future__ import annotations
import argparse, datetime, json, logging, random
from kit.parts import Meter, SHARED as COMMON

print("imported")
LOG = open("notes.log", "w", buffering=1)
def load(): return json.load(open("values.json"))
A, B, C, D, E, F, G, H = (load() for _ in range(8))
OPTIONS = argparse.Namespace(values=load())
RNG, METER = random.Random(0), Meter()
NOISE = [random.random()]
STARTED = datetime.datetime.now().isoformat()
CALLS = load()
HOLDER = dict(held=B)
class Idea:
    order = load()
def settings(): return H
def loss():
    CALLS.append(RNG.random())
    METER.record(settings())
    return Idea
"""
PARTS = """
SHARED = sorted({3, 1, 2})
class Meter:
    count = 0
    def record(self, value): self.count += 1
"""
CHANGES = {
    "class Job:\n    def __init__(self): self.c = mine.A\n    def go(self): self.c[0] = 9\nJob().go()": "A",
    "random.Random(1).shuffle(mine.B)": "B HOLDER",
    "list.reverse(mine.C)": "C",
    "exec('mine.D.pop()')": "D",
    "operator.setitem(*(mine.E, 0, 5))": "E",
    "[each.clear() for each in (mine.F,)]": "F",
    "from mine import G as given\n{'key': given}['key'].pop()": "G",
    "bisect.insort(mine.settings(), 0)": "H",
    "bisect.insort(mine.OPTIONS.values, 0)": "OPTIONS",
    "mine.RNG.seed(5)": "RNG",
    "bisect.insort(mine.Idea.order, 0)": "Idea.order",
    "bisect.insort(mine.COMMON, 0)": "SHARED COMMON",
}
LOOK_AT_ALL = "print(vars(mine))"


@pytest.fixture
def script(module):
    """Runs statements, and then gives the names of what a call of the library finds changed."""
    write(Path("values.json"), "[1, 2, 3]")
    module("kit.__init__", "from . import parts")
    module("kit.parts", PARTS)
    module("mine", SOURCE)
    sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()

    def run(*statements, trains=False):
        namespace = {"found": None, "library": library, "trains": trains}
        lines = ["import bisect, operator, random, mine", *statements, "found = library(trains)"]
        FunctionType(compile("\n".join(lines), "script.py", "exec"), namespace)()  # `exec` could name anything
        return namespace["found"]

    yield run
    if "mine" in sys.modules:
        sys.modules["mine"].LOG.close()


@called_by_script()
def library(trains):
    if trains:
        constants_of(read_sources("mine"), "mine.loss")
        sys.modules["mine"].loss()
    return {each.name for each in constants_of(read_sources("mine"), "mine.loss") if each.is_changed}


@pytest.mark.parametrize("seed", range(2))
def test_just_what_the_script_changed_is_found_before_a_run_and_after_one(script, seed):
    statements = random.Random(seed).sample(sorted(CHANGES), 8)

    def names(chosen):
        return {name for statement in chosen for name in CHANGES[statement].split()}

    assert script(*statements[:4], trains=True) == names(statements[:4])
    assert script(LOOK_AT_ALL, *statements[4:]) == names(statements)


@pytest.mark.parametrize("statement", CHANGES, ids=CHANGES.values())
def test_each_change_is_found_alone(script, statement):
    assert script(statement) == set(CHANGES[statement].split())


def test_training_a_draw_and_the_clock_are_no_changes_nor_is_one_that_was_undone(script):
    assert script(LOOK_AT_ALL, trains=True) == set()
    assert script(LOOK_AT_ALL, trains=True) == set()
    assert script("mine.RNG.seed(0)") == set()
    assert script("list.reverse(mine.C)") == {"C"}
    assert script("list.reverse(mine.C)") == set()


def test_a_drawn_value_is_compared_with_what_the_last_run_left(script):
    script(trains=True)
    assert script("bisect.insort(mine.NOISE, 0)") == {"NOISE"}


def test_a_script_that_tries_out_the_plug_in_has_changed_nothing_and_costs_no_import(script, monkeypatch):
    monkeypatch.setattr(comparison, "fresh_fingerprints", None)
    monkeypatch.setattr(caller, "_NAME_LOOKUPS", ())  # xdist starts its workers with `exec`
    assert script("mine.loss()", "print(mine.CALLS)") == set()


def test_an_assignment_that_has_not_run_yet_is_no_change(script):
    assert script("if trains: mine.A = mine.NOISE = 1") == {"NOISE"}


def test_a_changed_value_counts_as_the_script_gave_it_though_training_changes_it_too(script):
    def fingerprints():
        with called_by_script():
            return [each.fingerprint for each in constants_of(read_sources("mine"), "mine.loss") if each.is_changed]

    script("mine.RNG.seed(5)")
    given = fingerprints()
    script("mine.RNG", trains=True)
    assert sys.modules["mine"].RNG.getstate() != random.Random(5).getstate()
    assert len(given) == 1
    assert fingerprints() == given


@pytest.mark.parametrize(
    "parsing",
    [
        "ARGS, rest = parser.parse_known_args()",
        "def options(): return parser.parse_known_args()[0]\nARGS = options()",
        "ARGS = float(sys.argv[2])",
    ],
)
def test_what_a_module_takes_from_the_command_line_counts(module, monkeypatch, parsing):
    start = "import argparse, sys\nparser = argparse.ArgumentParser()\nparser.add_argument('--k')"
    module("parsed", f"{start}\n{parsing}\ndef loss(): return ARGS")

    def settings(*words):
        monkeypatch.setattr(sys, "argv", ["script.py", *words])
        sys.modules.pop("parsed", None)
        return import_plugin("loss", "parsed.loss", {}).ambient.settings()

    assert settings("--k", "4") == settings("--k", "4", "output_dir=elsewhere") != settings("--k", "5")


@pytest.mark.filterwarnings("ignore")  # jieba's, on import
def test_a_word_that_the_script_gives_jieba_counts(module, monkeypatch):
    import jieba

    segmenter = jieba.Tokenizer(write(Path("words.txt"), "借 5\n"))
    segmenter.tmp_dir = Path.cwd()
    monkeypatch.setattr(jieba, "dt", segmenter)
    monkeypatch.setattr(jieba, "initialize", segmenter.initialize)
    module("cutter", "import jieba\ndef loss(): return jieba.lcut('花呗')")
    before = import_plugin("loss", "cutter.loss", {}).ambient.settings()
    segmenter.add_word("花呗")
    assert import_plugin("loss", "cutter.loss", {}).ambient.settings() != before


@pytest.mark.parametrize("decorator", ["cache", "lru_cache(2)"])
@pytest.mark.parametrize("change", ["cached.words().add(word)", "held = cached.words()\nheld.add(word)"])
def test_a_changed_result_of_a_cached_function_counts_and_cannot_be_sent(module, decorator, change):
    module("cached", f"import functools\n@functools.{decorator}\ndef words(): return set()\ndef loss(): return words()")

    def settings(word):
        namespace = {"word": word, "import_plugin": import_plugin}
        exec(f"import cached\n{change}\nplugin = import_plugin('loss', 'cached.loss', {{}})", namespace)
        return namespace["plugin"].ambient

    import_plugin("loss", "cached.loss", {})
    assert settings("好").settings() == settings("好").settings() != settings("坏").settings()
    with pytest.raises(TypeError, match="cache"):
        pickle.dumps([constant.value for constant in settings("好").constants if constant.is_changed])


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


def test_finetune_trains_anew_on_a_value_that_a_library_function_has_changed(finetune, module):
    write(Path("k.json"), "[1.0]")
    module("scaled", "import json\nK = json.load(open('k.json'))\ndef loss(x, y): return K[0] * x.square().mean()")

    def run():
        return finetune("ocnli", loss={"_target_": "scaled.loss"}, train__max_steps=1, data__limit_test=0).path

    first = run()
    operator.setitem(sys.modules["scaled"].K, 0, 3.0)
    assert logged(RunFolder(run()), "loss")[0] == pytest.approx(3 * logged(RunFolder(first), "loss")[0])
    operator.setitem(sys.modules["scaled"].K, 0, 1.0)
    assert run() == first
