"""Every way by which a scored example reaches training is counted, and model/ gives no training text away."""

import os
import random
import shutil
import signal
from pathlib import Path

import pytest

import clue_ft
from clue_ft.data.examples import TextExample
from clue_ft.data.leaks import content_hashes, copy_hashes
from clue_ft.training.trainer import Trainer
from tests.corpus import HANZI, write
from tests.helpers import RELEASED, run_of
from tests.training.test_recovery import on_call

_draw = random.Random(3)
ROWS = [("".join(_draw.choices(HANZI, k=9)) + "ab", row % 2) for row in range(40)]
SCORED, REST = ROWS[:10], ROWS[10:]


def files(**splits):
    text = {name: "text,label\n" + "".join(f"{t},{label}\n" for t, label in rows) for name, rows in splits.items()}
    return [f"data.{name}_file={write(Path(f'{name}{len(splits[name])}.csv'), text[name])}" for name in splits]


class MixIn(clue_ft.Method):
    """Adds a scored row in each of the first three updates."""

    def transform(self, examples, random):
        step = self.state.step
        return examples + [TextExample(-1, SCORED[step][0], label="0")] * (step < 3)

    def setup(self, state):
        self.state = state


def test_a_labelled_test_set_in_train(train):
    result = train("custom", *files(train=ROWS[4:], dev=SCORED[:4], test_public=SCORED)).result()
    assert (result["dev_in_train"]["examples"], result["test_public_in_train"]["examples"]) == (0, 6)
    assert "trains on 6 of its test_public examples" in result["warnings"][0]


@pytest.mark.parametrize("respell", [str.upper, "{} ".format, "\u200b{}".format, lambda text: text.replace("a", "ａ")])
def test_copies_count(train, respell):
    run = train("custom", *files(train=ROWS, dev=[(respell(text), label) for text, label in SCORED]))
    assert run.result()["dev_in_train"]["share"] == 1


def test_what_a_transform_adds_counts_across_a_resume(cli, tiny, monkeypatch):
    command = ["task=custom", *tiny, *files(train=REST, dev=SCORED), f"methods.a._target_={__name__}.MixIn"]
    on_call(monkeypatch, Trainer, "update", 2, lambda: os.kill(os.getpid(), signal.SIGTERM))
    assert cli(*command).status == 143
    assert run_of(cli(*command)).result()["dev_in_train"] == {"examples": 3, "allowed": 0, "share": 0.3, "leaked": True}


@pytest.mark.parametrize("form", ["run", "model", "link", "copy"])
def test_a_start_remembers_its_leak(train, form):
    first = train("custom", *files(train=ROWS[5:]), "data.limit_dev=0", "output_dir=far/away")
    Path("link").symlink_to(first.model)
    shutil.copytree(first.model, "copy")
    start = {"run": first.path, "model": first.model}.get(form, form)
    run = train("custom", *files(train=REST, dev=SCORED), f"model.path={start}")
    assert run.result()["dev_in_train"]["examples"] == 5


def test_a_start_whose_run_is_gone_says_that_it_is_unknown(train):
    first = train("custom", *files(train=ROWS), "data.limit_dev=0")
    shutil.move(first.model, "alone")
    shutil.rmtree(first.path)
    run = train("custom", *files(train=REST, dev=SCORED), "model.path=alone")
    assert "is not recorded here" in run.result()["warnings"][0]


def test_a_stored_run_keeps_its_record(train):
    (stored,) = (RELEASED / "0a67884/finished").glob("cmnli*")
    shutil.copytree(stored / "model", "stored")
    run = train("cmnli", "model.path=stored", "train.epochs=0", "data.dev_file=${data.dir}/cmnli_public/train.json")
    assert run.result()["dev_in_train"]["share"] == 1


def test_the_model_folder_holds_nothing_of_the_training_texts(train):
    run = train("custom", *files(train=ROWS), "data.limit_dev=0")
    examples = [TextExample(0, text) for text, _ in ROWS]
    traces = [each.tobytes() for hashes in (content_hashes, copy_hashes) for each in hashes(examples)]
    traces += [text.encode() for text, _ in ROWS]
    assert any(trace in run.trained_on.read_bytes() for trace in traces)
    assert not [file for file in run.model.iterdir() if any(trace in file.read_bytes() for trace in traces)]


def test_copies_in_traditional_characters_count_if_they_are_converted(train):
    scored = [(f"我们学习{text}", label) for text, label in SCORED]
    splits = files(train=[*((f"我們學習{text}", label) for text, label in SCORED), *REST], dev=scored)
    assert train("custom", *splits, "data.to_simplified=true").result()["dev_in_train"]["share"] == 1


class WarmStart(clue_ft.Method):
    def __init__(self, path):
        self.path = path

    def after_step(self, state): ...


@pytest.mark.parametrize("part", ["", "model", "model/model.safetensors"])
def test_a_run_that_a_plug_in_is_given_counts(train, part):
    first = train("custom", *files(train=ROWS, dev=REST[:4]))
    method = [f"methods.warm._target_={__name__}.WarmStart", f"methods.warm.path={first.path / part}"]
    assert train("custom", *files(train=REST, dev=SCORED), *method).result()["dev_in_train"]["leaked"]


def test_a_labelled_test_set_in_dev(train):
    result = train("custom", *files(train=REST, dev=SCORED[:5], test_public=SCORED)).result()
    assert result["test_public_in_dev"]["share"] == 0.5
    assert "50.0% of the labelled test set is in dev" in " ".join(result["warnings"])


def test_a_labelled_test_set_that_chose_an_earlier_stage(train):
    first = train("custom", *files(train=REST, dev=SCORED))
    second = train("custom", *files(train=REST[4:], dev=REST[:4]), f"model.path={first.path}")
    third = train("custom", *files(train=REST[6:], test_public=SCORED[:8]), f"model.path={second.path}")
    assert third.result()["test_public_in_dev"]["share"] == 1
