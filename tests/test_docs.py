"""The manual's code is run, or at least parsed, as a reader would type it."""

import argparse
import importlib
import os
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest

import clue_ft
from clue_ft.cli import COMMANDS
from clue_ft.config.overrides import as_overrides, hydra_session, parse
from clue_ft.launch.command import show_config
from tests.corpus import write
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "README.zh.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'(<!-- not run -->\n)?```(\w+)(?: title="(.+?)")?\n(.*?)```', re.DOTALL)


def blocks(page):
    """Writes the blocks that are titled with a file's name, and yields the others."""
    for skipped, language, file, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file:
            write(Path(file), (Path(file).read_text(encoding="utf-8") if Path(file).exists() else "") + code)
        else:
            yield language, code, not skipped


def commands(script):
    """The words of each `clue-ft` command, after the shell has expanded them. Any other line is left out."""
    script = re.sub(r"\[(--[^]]*)\]", lambda option: option[1].partition("|")[0], script)  # [--select best|ensemble]
    kept = re.findall(r'^(?:clue-ft (?:.*\\\n)*.*|\w+="[^"]*")$', script, re.MULTILINE)
    program = "\n".join(['clue-ft() { printf "%q " "$@"; echo; }', *kept])
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    return map(shlex.split, subprocess.check_output(["bash", "-ec", program], env=environment, text=True).splitlines())


@pytest.mark.parametrize(
    "name", ["tutorial", "extending", "python", "export", pytest.param("paper", marks=pytest.mark.slow)]
)
def test_the_page_runs_from_top_to_bottom(name, cli, module, checkpoint, data_dir, monkeypatch):
    monkeypatch.setenv("CLUE_DATA_DIR", str(data_dir))
    for hub_id in map(Path, ["google-bert/bert-base-chinese", "hfl/chinese-roberta-wwm-ext"]):
        hub_id.parent.mkdir()
        hub_id.symlink_to(checkpoint("bert"))
    namespace = {}
    for language, code, runs in blocks(ROOT / f"docs/{name}.md"):
        if runs and language == "python":
            exec(code, namespace)
        for words in commands(code) if runs and language == "sh" else ():
            finished = cli(*words)
            assert finished.status == 0, (words, finished.err)
    assert len(clue_ft.runs(".")) == {"tutorial": 5, "extending": 19, "python": 1, "export": 1, "paper": 18}[name]


def with_first_values(words):
    """A sweep's first job."""
    with hydra_session():
        for word, override in zip(words, parse(words), strict=True):
            if not override.is_sweep_override():
                yield word
            elif override.is_interval_sweep():
                yield f"{override.get_key_element()}={override.value().start}"
            else:
                yield f"{override.get_key_element()}={next(iter(override.sweep_string_iterator()))}"


@pytest.mark.parametrize("page", [page for page in PAGES if "```sh" in page.read_text("utf-8")], ids=lambda p: p.name)
def test_every_command_has_known_flags_and_keys(page):
    scripts = [code for language, code, _ in blocks(page) if language == "sh"]
    found = [words for script in scripts for words in commands(script) if words != ["--help"]]
    assert found
    for words in found:
        name, parser = words.pop(0) if words[0] in COMMANDS else "train", argparse.ArgumentParser()
        importlib.import_module(f"clue_ft.cli.{name}").configure(parser)
        arguments = parser.parse_intermixed_args(words[1:] if [name, *words[:1]] == ["plan", "tune"] else words)
        if name in ("train", "tune", "plan", "checkpoints"):
            show_config(list(with_first_values(as_overrides(arguments.overrides, arguments.config_dir))))


def test_the_key_reference_is_up_to_date():
    generator = runpy.run_path(str(ROOT / "docs/make_keys.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["page"](), "Run `make keys`."


def test_the_reference_has_every_public_name_and_the_examples_page_every_file():
    assert sorted(re.findall(r"::: clue_ft.(\w+)", (ROOT / "docs/api.md").read_text("utf-8"))) == clue_ft.__all__
    shown = re.findall(r'--8<-- "examples/(.+)"', (ROOT / "docs/examples.md").read_text("utf-8"))
    assert sorted(shown) == sorted(file.name for file in ROOT.glob("examples/*.py"))


def test_both_readmes_link_to_the_same_files_and_they_exist():
    english, chinese = (set(re.findall(r"\]\((?!http|README)([^)#]+)", page.read_text("utf-8"))) for page in PAGES[:2])
    assert english == chinese
    assert [link for link in english if not (ROOT / link).exists()] == []
