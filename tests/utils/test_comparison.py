"""However a script changes a plug-in's loaded value, that counts."""

import importlib
import operator
import random
import sys
from pathlib import Path
from types import FunctionType

import pytest

from clue_ft.plugins import caller, comparison, second_import
from clue_ft.plugins.ambient import ambient_of_sources
from clue_ft.plugins.comparison import called_by_script
from clue_ft.plugins.constants import constants_of
from clue_ft.plugins.source_code import read_sources
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError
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
    return {each.place.name for each in constants_of(read_sources("mine"), "mine.loss") if each.is_changed}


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
    monkeypatch.setattr(comparison, "import_again", None)
    monkeypatch.setattr(caller, "_NAME_LOOKUPS", ())  # xdist starts its workers with `exec`
    assert script("mine.loss()", "print(mine.CALLS)") == set()


def test_a_call_of_its_helper_is_no_trial(odd):
    making = "X = [1]\ndef note(x): X.append(x)\ndef step(): note(1)"
    assert odd(making, "odd.note(5)") == ["odd.X"]


def test_a_slice_of_a_drawn_array_shares_its_memory(odd):
    assert odd("import numpy\nX = numpy.random.rand(3)", "head = odd.X[:1]", "head += 1") == ["odd.X"]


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


# Values that no second import can vouch for.
INCOMPARABLE = {
    "drawn": "X = [random.random(), 2]",
    "of the clock": "X = [time.time(), 2]",
    "made by a program": "X = list(subprocess.check_output([sys.executable, '-c', 'print(12)']))",
    "after a crash": "X = [1, 2]\nX += []\nif not hasattr(sys, 'is_first'): os._exit(3)",
    "the plug-in's own state": "X = [1, 2]\ndef count(): X.append(1)",
}
HANDLINGS = [
    "operator.setitem(odd.X, 0, 5)",
    "for each in (odd.X, []): list.reverse(each)",
    "odd.X.__imul__(2)",
    "class Job: ...\njob = Job()\njob.held = odd.X\njob.held += [1]",
    "bisect.insort(a=odd.X, x=0 if odd else 1)",
    "from odd import X as given\nprint(list.pop(given))",
    "bisect.insort(odd.getter(), 0)",
]
LOOKS = ["print(odd.X, len(odd.X))", "f'{odd.X}'", "first = odd.X[0]", "both = odd.X + [1]", "odd.X.copy()", "odd.X"]


@pytest.fixture
def odd(script, module, monkeypatch):
    """Runs statements on a module that makes X in this way, and gives what a call of the library then counts."""
    monkeypatch.setattr(sys, "is_first", True, raising=False)

    def run(making, *statements):
        imports = "import os, random, subprocess, sys, time"
        module("odd", f"{imports}\n{making}\ndef getter(): return X\ndef loss(): return X")
        importlib.invalidate_caches()
        sys.modules.pop("odd", None)
        script("import odd")
        namespace = {"settings": called_by_script()(lambda: ambient_of_sources(sources, "odd.loss", False).settings())}
        sources = read_sources("odd")
        lines = ["import bisect, operator, odd", *statements, "found = settings()"]
        FunctionType(compile("\n".join(lines), "script.py", "exec"), namespace)()
        return list(namespace["found"])

    return run


@pytest.mark.parametrize("kind", INCOMPARABLE)
def test_a_value_that_cannot_be_compared_counts_once_the_script_does_more_than_look(odd, kind):
    assert odd(INCOMPARABLE[kind], *LOOKS) == []
    for statement in random.Random(kind).sample(HANDLINGS, 3):
        assert odd(INCOMPARABLE[kind], statement) == ["odd.X"], statement


def test_an_import_that_never_ends_vouches_for_nothing(odd, monkeypatch):
    monkeypatch.setattr(second_import, "_PATIENCE_SECONDS", 0.01)
    assert odd("X = list('ab')", HANDLINGS[0]) == ["odd.X"]


def test_a_file_that_the_script_closes_is_no_setting(odd):
    assert odd("X = open('odd.log', 'w')", "odd.X.close()") == []


def test_a_value_that_cannot_be_hashed_is_named(odd):
    making = "class Odd(dict):\n    def __reduce_ex__(self, _): return Odd, (), None, map(int, 'x')\nX = Odd()"
    assert odd(making, "print(odd.X)") == []
    with pytest.raises(UserError, match=r"odd\.X, which cannot be hashed"):
        odd(making, HANDLINGS[0])


def test_a_value_is_compared_however_deeply_it_is_nested(odd):
    making = "X = [0]\nfor _ in range(3000): X = [0, X]"
    assert odd(making, "list(odd.X)") == []
    assert odd(making, HANDLINGS[0]) == ["odd.X"]


def test_an_object_whose_class_can_write_is_as_imported(odd):
    making = "class Lexicon:\n    def keep(self, file): return [file.write(word) for word in self]\nX = Lexicon()"
    assert odd(making, "held = odd.X") == []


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
