"""No key is dropped in silence, and no suggestion misleads."""

from pathlib import Path

import pytest

from clue_ft.config.keys import unknown_key
from clue_ft.pipeline.configure import configure
from clue_ft.utils.errors import UserError
from tests.corpus import write


@pytest.mark.parametrize(
    "word",
    [
        "+train.scheduler=cosine",
        "++train.scheduler=cosine",
        "+nothing=1",
        "+deep.down=1",
        "+model.layers=1",
        "+data.columns.third=1",
        "+task.source.url=1",
        "+task.fields.third=[a]",
        "+tracker.entity=me",
        "+head.poling=mean",
        "+train={scheduler:cosine}",
        "+per_task.wsc.train.scheduler=cosine",
        "per_task.tnews.train.scheduler=cosine",
    ],
)
def test_an_unknown_key_is_refused_with_a_plus_too(refusal, tiny, word):
    assert "There is no key" in refusal("task=wsc", *tiny, word)
    assert not Path("outputs").exists()


@pytest.mark.parametrize("text", ["train:\n  scheduler: cosine", "scheduler: cosine", "head:\n  scheduler: cosine"])
def test_and_in_a_file(refusal, tiny, text):
    write(Path("my/experiment/mine.yaml"), f"# @package _global_\n{text}\n")
    assert "There is no key" in refusal("--config-dir=my", "task=wsc", "experiment=mine", *tiny)


def test_and_in_a_sweep_a_search_and_cfg(refusal, tiny):
    for words in (["seed=1,2"], ["--cfg"]):
        assert "There is no key" in refusal("task=wsc", *tiny, "+train.scheduler=cosine", *words)
    assert "There is no key" in refusal("tune", "task=wsc", *tiny, "+train.scheduler=cosine,linear")


@pytest.mark.parametrize("value", [[1, 2], len])
@pytest.mark.parametrize("key", ["train.learning_rates", "seeds", "data.column.options", "per_task.wsc.train.lrs"])
def test_and_in_python_whatever_its_value(finetune, key, value):
    with pytest.raises(UserError, match="There is no key"):
        finetune("wsc", **{key: value})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("task=wsc task.metric=acuracy", "Did you mean accuracy?"),
        ("task=wsc task.metric=auc", "There is no task.metric 'auc'"),
        ("task=wsc task.metric=auto", "is for task=custom"),
        ("task=custom data.train_file=own.csv task.reader=txts", "Leave task.reader out"),
        ("task=custom data.train_file=own.csv task.metric=F-1", "There is no task.metric 'F-1'"),
    ],
)
def test_a_typo_is_never_looked_for_on_the_hub(refusal, tiny, monkeypatch, words, message):
    write(Path("own.csv"), "text,label\n" + "".join(f"我{row},{row % 2}\n" for row in range(10)))
    monkeypatch.setattr("evaluate.load", lambda *_, **__: pytest.fail("looked up"))
    assert message in refusal(*words.split(), *tiny)


def test_a_key_that_another_refers_to_is_read():
    assert configure("task=wsc", "+rate=0.5", "train.lr=${rate}").train.lr == 0.5


def test_a_key_of_another_head_says_which(refusal, tiny):
    assert "Set head=span" in refusal("task=wsc", *tiny, "head.window_step=3")


@pytest.mark.parametrize(
    ("typed", "meant"),
    {
        "train.learning_rate": "train.lr",
        "train.dropout": "model.dropout",
        "train.seed": "seed",
        "train.fp16": "train.precision",
        "train.early_stopping": "train.patience",
        "train.scheduler": "train.schedule",
        "train.epoch": "train.epochs",
        "train.rl": "train.lr",
        "batch_size": "train.batch_size",
        "train.momentum": None,
        "train.beta": None,
        "model.size": None,
    }.items(),
)
def test_suggestions(typed, meant):
    message = str(unknown_key(typed))
    assert message.endswith(f"Did you mean {meant}?") if meant else "Did you mean" not in message
