"""A plug-in's module is reloaded if it was edited after the program imported it, and only then."""

import importlib
import os
import sys
import time
from pathlib import Path

import pytest

from clue_ft.plugins import edits
from clue_ft.plugins.plugin import import_plugin

SOURCE = "G = 2\ndef loss(): return G * {}\n"


@pytest.fixture(params=["before clue_ft", "after clue_ft"])
def imported(request, module, monkeypatch):
    """Import `mine`, set a value in it, and return a function that gives the plug-in's result after an edit or none."""
    monkeypatch.setattr("clue_ft.plugins.source_code._IMPORTED", {})
    module("mine", SOURCE.format(1))
    sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    importlib.import_module("mine").G = 3

    def result(edit=None):
        if edit:
            Path("mine.py").write_text(edit)
            os.utime("mine.py", (time.time(), time.time()))  # a file's own clock lags by milliseconds
        if request.param == "before clue_ft":
            monkeypatch.setattr(edits, "_CLOCK", edits._ImportClock())
        return import_plugin("loss", "mine.loss", {}).target()

    return result


def test_a_module_that_was_only_just_written_keeps_what_the_program_set(imported):
    assert imported() == 3


def test_an_edit_after_the_import_is_what_runs(imported):
    assert imported(SOURCE.format(5)) == 10
