"""A program that changes what a plug-in's module set once is seen to, and one that changes nothing is not."""

import functools
import importlib
import random
import sys
import textwrap
from pathlib import Path

import pytest
import torch

import __main__
from clue_ft.plugins.constants import constants_of
from clue_ft.plugins.source_code import read_sources

SOURCE = """
import dataclasses, enum, functools, math, os, time, torch, typing
import numpy as np
import torch.nn.functional as F
from math import pi
from torch import nn, tensor
from helpers import SCALE, scale as scaled

GAMMA = 2 * pi
WORDS = "a b".split()
TOP = math.inf
COUNTS = tensor([1.0, 2.0, 5.0])
WEIGHTS = (COUNTS.sum() / COUNTS).log()
PRIOR = np.array([0.2, 0.8]) * SCALE
ACTIVATION = F.relu
CRITERION = nn.CrossEntropyLoss(weight=torch.ones(3), label_smoothing=0.1)

def helper(x): return x
ALIAS = helper

class Idea(nn.Module):
    bias = torch.zeros(2)
    weight = 0.5
    total = torch.zeros(2)
    def reset(self, layer):
        layer.weight.data.normal_()
        self.total.add_(1)
    def forward(self, x): return x
    def __private(self): ...
    @property
    def size(self): return 1
    class Inner:
        def step(self): ...

@dataclasses.dataclass(slots=True)
class Settings:
    rate: float = 0.1
    def doubled(self): return 2 * self.rate

class Kind(enum.Enum):
    A = 1

class Pair(typing.NamedTuple):
    left: int = 0

@functools.cache
def cached(): ...

NOISE, STARTED = torch.randn(3), time.time()
DRAWN = torch.ones(3).normal_()
LAYER = nn.Linear(2, 2)
SHORT = lambda x: helper(x)
TABLE = {"helper": helper}
SEEN = torch.zeros(3)
MEAN = torch.zeros(3)
LAST = torch.zeros(3)

def train():
    SEEN.add_(1)
    MEAN.data.mul_(0.9).add_(1)
    LAST.data[0] = 1
    Idea().reset(LAYER)
"""


def wrapped(function):
    return functools.wraps(function)(lambda *arguments: function(*arguments))


CHANGES = {
    "GAMMA": lambda mine: setattr(mine, "GAMMA", 1),
    "WORDS": lambda mine: mine.WORDS.append("c"),
    "TOP": lambda mine: setattr(mine, "TOP", 9.0),
    "COUNTS": lambda mine: mine.COUNTS.mul_(2),
    "WEIGHTS": lambda mine: setattr(mine, "WEIGHTS", torch.ones(3)),
    "PRIOR": lambda mine: mine.PRIOR.fill(0.5),
    "ACTIVATION": lambda mine: setattr(mine, "ACTIVATION", torch.tanh),
    "CRITERION": lambda mine: setattr(mine.CRITERION, "label_smoothing", 0.2),
    "helper": lambda mine: setattr(mine, "helper", wrapped(mine.helper)),
    "ALIAS": lambda mine: setattr(mine, "ALIAS", mine.train),
    "scaled": lambda mine: setattr(mine, "scaled", abs),
    "Kind": lambda mine: setattr(mine, "Kind", mine.Pair),
    "Idea.bias": lambda mine: mine.Idea.bias.add_(1),
    "Idea.weight": lambda mine: setattr(mine.Idea, "weight", 2),
    "Idea.forward": lambda mine: setattr(mine.Idea, "forward", lambda self, x: -x),
    "Idea.Inner.step": lambda mine: setattr(mine.Idea.Inner, "step", mine.train),
    "Settings.doubled": lambda mine: setattr(mine.Settings, "doubled", mine.train),
}


@pytest.fixture
def mine(module):
    module("helpers", "SCALE = 3\ndef scale(x): return x")
    module("mine", SOURCE)
    sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    return importlib.import_module("mine")


def changed():
    return {each.place.name for each in constants_of(read_sources("mine"), "mine.train") if each.is_changed}


@pytest.mark.parametrize("seed", range(8))
def test_just_what_the_program_changed_is_found(mine, seed):
    names = random.Random(seed).sample(sorted(CHANGES), len(CHANGES))
    for count, name in enumerate(names, 1):
        CHANGES[name](mine)
        if count % 8 == seed:
            assert changed() == set(names[:count])


def test_what_is_drawn_or_changed_by_training_is_no_constant_and_looking_draws_nothing(mine):
    mine.train()
    state = torch.get_rng_state()
    assert changed() == set()
    assert torch.equal(torch.get_rng_state(), state)


SETTERS = """
LEXICON, NESTED, NOTHING = set("ab"), dict(zip("ab", [[], []])), os.getenv("NOTHING")
RATE = 1
RANK = int(os.getenv("RANK", 0))
IS_MAIN = RANK == 0
def set_rate(rate):
    global RATE
    RATE = rate
def restart(): SEEN.zero_()
class Drawn:
    noise = level = torch.rand(1)
    shift = torch.rand(1)
    @classmethod
    def tune(cls): cls.shift = 2
A, B, C, D, E, G, H, I, J, K, L, M, N = ([time.time()] for _ in range(13))
HELD, SPARE = dict(now=time.time()), nn.Linear(1, 1)
class Words:
    def load(this): this.words = ["a"]
    def share(self):
        global A
        A = self
    def on_step(self): LAST.add_(1)
WORDS_HELD = Words()
def forget(): B.clear()
"""

TOOLS = """
import mine
class Setup:
    def __enter__(self): mine.C = 1
    def __exit__(self, *error): ...
def each(*callbacks):
    for callback in callbacks: callback()
def empty(values): values.clear()
def put(module): module.D = 1
def show(values): return len(values)
def apply(owner, settings):
    for name, value in settings.items(): setattr(owner, name, value)
"""

# What a script does to a value that the source does not show, and the name of that value.
STATEMENTS = {
    "mine.NOISE = mine.NOISE * 2": "NOISE",
    "other.STARTED += 1": "STARTED",
    "setattr(mine, 'SHORT', abs)": "SHORT",
    "mock.patch('mine.cached', abs).start()": "cached",
    "mine.LEXICON.add('c')": "LEXICON",
    "mine.NESTED['a'].append(1)": "NESTED",
    "TABLE[len(mine.WORDS)] = 1": "TABLE",
    "mine.LAYER.weight.data.zero_()": "LAYER",
    "mine.Drawn.noise = 1": "Drawn.noise",
    "mine.Drawn.tune()": "Drawn.shift",
    "mine.set_rate(2)": "RATE",
    "mine.restart()": "SEEN",
    "mine.Words().share()": "A",
    "mine.WORDS_HELD.load()": "WORDS_HELD",
    "tools.each(mine.forget)": "B",
    "with tools.Setup(): pass": "C",
    "tools.put(mine)": "D",
    "tools.empty(mine.E)": "E",
    "tools.each(lambda: mine.G.append(1))": "G",
    "class Job:\n    def prepare(self): mine.H = 1\nJob().prepare()": "H",
    "class Holder:\n    module = mine\n    def prepare(self): self.module.I = 1\nHolder().prepare()": "I",
    "list(map(lambda module: module.J.clear(), [mine]))": "J",
    "random.shuffle(mine.K)": "K",
    "mine.nn.init.zeros_(mine.MEAN.data)": "MEAN",
    "import changer": "N",
    "mock.patch.dict(mine.HELD, now=1).start()": "HELD",
    "for weight in mine.SPARE.parameters(): weight.data.add_(1)": "SPARE",
    "alias = mine.L\nalias.append(1)": "L",
    "mine.ADDED = 1": "ADDED",
    "def configure():\n    import mine\n    mine.DRAWN = 1\nconfigure()": "DRAWN",
}
LOOKS = [
    "len(mine.LEXICON)",
    "print(mine.LAST[0], mine.train)",
    "own = {}\nown[0] = mine.LAST",
    "mine.helper(1)",
    "tools.show(mine.M)",
    "hooks = [mine.Words()]",
    "options = mock.Mock()\ntools.apply(options, dict(vars(options)))",
    "class Options:\n    def __init__(self, **given):\n        for key in given: setattr(self, key, given[key])",
]
# Each replaces NOISE, under a name that the code does not show.
COMPUTED = [
    "setattr(mine, 'noise'.upper(), 1)",
    "for name in ['SE']: setattr(other, f'NOI{name}', 1)",
    "tools.apply(mine, {'noise'.upper(): 1})",
    "vars(mine).update(NOISE=1)",
    "getattr(mine, 'noise'.upper())[0] = 1",
    "import importlib\nimportlib.import_module('MINE'.lower()).NOISE[0] = 1",
    "[tools.apply(module, {'noise'.upper(): 1}) for module in [mine]]",
    "mine.__dict__['noise'.upper()] = 1",
    "setattr(mine.os.sys.modules['mine'], 'noise'.upper(), 1)",
    "mock.patch('mine.' + 'noise'.upper(), 1).start()",
    "mock.patch.object(mine, 'noise'.upper(), 1).start()",
    "mock.patch.multiple(mine, NOISE=1).start()",
]


def changed_by(statements, place, monkeypatch):
    script = "\n".join(
        ["import random, tools, mine, mine as other\nfrom unittest import mock\nfrom mine import TABLE", *statements]
    )
    namespace = {"changed": changed}
    if place == "notebook":
        exec(script, namespace)
        for name, value in {"_ih": ["%magic", script], **namespace}.items():
            if not name.startswith("__"):
                monkeypatch.setattr(__main__, name, value, raising=False)
        return changed()
    script += "\nfound = changed()"
    if place == "function":
        script = f"def main():\n{textwrap.indent(script, '    ')}\n    return found\nfound = main()"
    exec(script, namespace)
    return namespace["found"]


@pytest.fixture(params=["script", "function", "notebook"])
def place(request, module):
    module("helpers", "SCALE = 3\ndef scale(x): return x")
    module("mine", SOURCE + SETTERS)
    module("tools", TOOLS)
    module("changer", "import mine\nmine.N.append(1)\ndef unused(): mine.M.clear()")
    sys.path.insert(0, str(Path.cwd()))
    return request.param


@pytest.mark.parametrize("seed", range(4))
def test_a_value_that_cannot_be_made_again_counts_if_the_script_assigns_to_it(monkeypatch, place, seed):
    chosen = list(STATEMENTS)[seed::4]
    statements = random.Random(seed).sample(chosen + LOOKS, len(chosen + LOOKS))
    assert changed_by(statements, place, monkeypatch) == {STATEMENTS[statement] for statement in chosen}


@pytest.mark.parametrize("statement", COMPUTED)
def test_under_a_computed_name_each_value_that_cannot_be_made_again_counts(monkeypatch, place, statement):
    found = changed_by([statement], place, monkeypatch)
    assert {"NOISE", "LEXICON", "NOTHING"} <= found
    assert not found & {"GAMMA", "helper", "Drawn.level", "__name__", "RANK", "IS_MAIN"}
