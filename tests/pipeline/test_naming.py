"""A run's name covers a user's code and how the data was presented, so that no command gets a stale result."""

from pathlib import Path

import clue_ft
from clue_ft.results.folder import RunFolder
from tests.corpus import lines, write
from tests.helpers import logged
from tests.pipeline import ideas

LOSS = """
from torch.nn.functional import cross_entropy
def loss(logits, targets, scale=1): return 1 * scale * cross_entropy(logits, targets)
"""


def test_editing_a_module_gives_a_new_run_and_undoing_it_the_old_one(cli, train, tiny, module):
    module("mine", LOSS)
    first = train("tnews", "loss._target_=mine.loss")
    assert train("tnews", "loss._target_=mine.loss", "loss.scale=2").path != first.path
    module("mine", LOSS.replace("return 1", "return 2"))
    assert logged(train("tnews", "loss._target_=mine.loss"), "loss")[0] == 2 * logged(first, "loss")[0]
    module("mine", LOSS)
    assert f"{first.path.name} is finished" in cli("task=tnews", *tiny, "+loss._target_=mine.loss").err
    assert cli("report", "outputs", "--configs").out.count("loss._source_=") == 3  # not two seeds of one config


def test_an_object_that_a_run_has_changed_starts_afresh(finetune):
    method = ideas.Restless()
    first = finetune("tnews", methods={"restless": method})
    assert finetune("tnews", methods={"restless": method}).path == first.path
    assert finetune("tnews", methods={"restless": ideas.Restless()}).path == first.path
    assert logged(RunFolder(finetune("tnews", methods={"restless": method}, seed=2).path), "seen") == [1]


def test_the_order_of_methods_counts(finetune):
    methods = {"a": ideas.Doubling, "b": ideas.Unfreezing}
    assert finetune("tnews", methods=methods).path != finetune("tnews", methods=dict(reversed(methods.items()))).path


def test_the_label_type_and_columns_are_those_of_the_latest_command(train):
    rows = [{"text": f"{'的一'[row % 2]}{row}", "label": row % 2} for row in range(20)]
    write(Path("r.csv"), "text,label\n" + "".join(f"{row['text']},{row['label']}\n" for row in rows))
    write(Path("r.jsonl"), lines(rows))
    write(Path("other.csv"), "甲,备注,label\n" + "".join(f"{row['text']},x,{row['label']}\n" for row in rows))
    commands = [
        ["data.train_file=r.csv"],
        ["data.train_file=r.jsonl"],
        ["data.train_file=other.csv", "data.columns.text=甲"],
    ]
    table, records, renamed = paths = [train("custom", *words).path for words in commands]
    assert clue_ft.load(table).predict(["的"]) in (["0"], ["1"])
    assert clue_ft.load(records).predict(["的"]) in ([0], [1])
    assert clue_ft.load(renamed).predict([{"甲": "的", "备注": "x"}]) in (["0"], ["1"])
    assert [train("custom", *words).path for words in commands] == paths
