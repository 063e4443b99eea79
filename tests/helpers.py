import json
import shutil
import time
import zipfile
from pathlib import Path

import pytest
import yaml
from safetensors.torch import load_file

from clue_ft.answers.base import compute_metrics
from clue_ft.answers.registry import answer_type_of
from clue_ft.config.catalog import load_task, options
from clue_ft.config.schema import TaskConfig
from clue_ft.data.splits import load_split, read_split
from clue_ft.heads.task_model import TRAINED_LAYER
from clue_ft.pipeline.build import load_predictor
from clue_ft.pipeline.configure import configure
from clue_ft.results.folder import RunFolder
from clue_ft.training.distributed import Distributed

ROOT = Path(__file__).parents[1]
RELEASED = Path(__file__).parent / "released"
TASKS = [name for name in options("task") if name != "custom"]  # those that know their own data


def assemble(*words, split="dev"):
    """A predictor with an untrained head, and the examples of one split."""
    config = configure(*words)
    examples = load_split(config.task, config.data, split).examples
    return load_predictor(config, Path(config.model.path), examples[0], Distributed("fp32")), examples


def read(task, file, labelled=True):
    return read_split(load_task(task), [file], labelled)


def json_lines(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").split("\n") if line]


def logged(folder, key):
    return [entry[key] for entry in json_lines(folder.metrics_file) if key in entry]


def assert_as_released(run, expected):
    assert run.path.name == expected["name"]
    assert logged(run, "loss") == pytest.approx(expected["loss"], abs=1e-4)
    assert logged(run, "lr") == expected["lr"]
    assert logged(run, "dev") == [pytest.approx(dev, abs=0.01) for dev in expected["dev"]]
    trained = {}
    for file in filter(Path.is_file, (run.model / "model.safetensors", run.model / TRAINED_LAYER)):
        trained |= load_file(file)
    total = sum(weight.double().abs().sum().item() for weight in trained.values())
    assert total == pytest.approx(expected["weights"], rel=1e-4)


def weights(folder):
    return (folder.model / "model.safetensors").read_bytes()


def prediction_files(folder):
    return {file.name: file.read_bytes() for file in folder.path.glob("*_predict*.json")}


def finish(process, status=0, timeout=200):
    output = process.communicate(timeout=timeout)[0]
    assert process.returncode == status, output
    return output


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def members(path="submit.zip"):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def variant(run, place, lr=None, **result):
    """A copy of a run, without its weights, that claims another rate or other results."""
    copy = RunFolder(Path(shutil.copytree(run.path, place, ignore=shutil.ignore_patterns("model"))))
    copy.result_file.write_text(json.dumps(run.result() | result), encoding="utf-8")
    if lr is not None:
        config = yaml.safe_load(run.config_file.read_text(encoding="utf-8"))
        config["train"]["lr"] = lr
        copy.config_file.write_text(yaml.safe_dump(config), encoding="utf-8")
    return copy


def answer_type(name):
    return answer_type_of(TaskConfig(name=name, reader="texts", answer=name))


def measure(name, answers, examples):
    return compute_metrics(answer_type(name).metrics, answers, examples)


def run_of(finished):
    """The folder of the run that a command has just summarized."""
    assert finished.status == 0, finished.err
    return RunFolder(Path(finished.out.rpartition("folder")[2].strip()).resolve())
