"""A plug-in's fingerprint changes with whatever can change a result, and with little else."""

import os
import subprocess
import sys
from functools import partial

import pytest

from clue_ft.plugins.fingerprint import object_fingerprint
from clue_ft.plugins.plugin import import_plugin

SOURCE = """
import math
from helpers.scale import scale
OFFSET = 1

def inner(x):
    return x + 2

def idea(x, power=3):
    from lazy import LAST
    return math.pow(inner(scale(x)) + OFFSET, power) + LAST  # a comment

def other():
    return 4
"""


def look():
    plugin = import_plugin("loss", "mine.idea", {})
    return plugin.fingerprint, plugin.target(1)


@pytest.fixture
def first(module):
    module("helpers.scale", "def scale(x): return 5 * x")
    module("lazy", "LAST = 6")
    module("mine", SOURCE)
    return look()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mine", SOURCE.replace("x + 2", "x + 9")),
        ("mine", SOURCE.replace("OFFSET = 1", "OFFSET = 9")),
        ("mine", SOURCE.replace("power=3", "power=9")),
        ("helpers.scale", "def scale(x): return 9 * x"),
        ("lazy", "LAST = 9"),
    ],
    ids=["helper", "constant", "default", "imported module", "import inside a function"],
)
def test_an_edit_gives_a_new_fingerprint_and_the_new_code(first, module, name, text):
    module(name, text)
    assert all(now != before for now, before in zip(look(), first, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        SOURCE.replace("a comment", "another"),
        SOURCE.replace("\n", "\r\n"),
        "\ufeff" + SOURCE,
        SOURCE.replace("return 4", "return 9"),
        SOURCE + "import json\nclass Second: pass\nif __name__ == '__main__': print(1)",
    ],
    ids=["comment", "CRLF", "BOM", "another function", "another idea"],
)
def test_an_edit_elsewhere_keeps_it(first, module, text):
    module("mine", text)
    assert look() == first


CELL = """
import torch
RATE, WORDS, WEIGHTS = 1, {"甲", "乙", "丙"}, torch.tensor([1.0, 2.0])
def helper(x): return x * 3
def make(shift):
    class Idea(torch.nn.Module):
        size = 5
        def __init__(self, gain=6):
            super().__init__()
            self.gain = gain
        def forward(self, x): return [helper(y) * RATE * WEIGHTS + shift for y in WORDS]
    return Idea
idea = make(4)(gain=7)
"""


def from_cell(text):
    exec(compile(text, "<cell>", "exec"), namespace := {"__name__": "__main__"})
    return object_fingerprint(namespace["idea"])


@pytest.mark.parametrize("old", ["= 1,", "甲", "2.0", "* 3", "make(4)", "size = 5", "gain=7", "+ shift"])
def test_a_live_object_counts_with_all_that_it_reads(old):
    new = old.translate(str.maketrans("1234567甲+", "9999999丁-"))
    assert from_cell(CELL.replace(old, new)) != from_cell(CELL)


def test_a_live_object_is_the_same_in_another_process_and_on_another_line():
    program = f"from clue_ft.plugins.fingerprint import object_fingerprint as f\n\n{CELL}\nprint(f(idea))"
    found = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    assert found.strip() == from_cell(CELL)


def test_a_partial_counts_with_its_arguments():
    assert len({object_fingerprint(partial(round, ndigits=digits)) for digits in (1, 2, 2)}) == 2
