import json
from pathlib import Path

from hydra import compose

from clue_ft.catalog import load_task
from clue_ft.compose import as_overrides, hydra_session, to_config
from clue_ft.data.splits import load_split, read_split
from clue_ft.training.assembly import load_predictor
from clue_ft.training.world import World


def configure(*words):
    with hydra_session():
        return to_config(compose("config", as_overrides(words)))


def assemble(*words, split="dev"):
    """A predictor with an untrained head, and the examples of one split."""
    config = configure(*words)
    examples = load_split(config.task, config.data, split).examples
    return load_predictor(config, Path(config.model.path), examples[0], World("fp32")), examples


def read(task, file, labelled=True):
    return read_split(load_task(task), [file], labelled)


def json_lines(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").split("\n") if line]


def logged(folder, key):
    return [entry[key] for entry in json_lines(folder.metrics_file) if key in entry]


def weights(folder):
    return (folder.model / "model.safetensors").read_bytes()


def prediction_files(folder):
    return {file.name: file.read_bytes() for file in folder.path.glob("*_predict*.json")}
