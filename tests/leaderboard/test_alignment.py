import json
import random

import pytest

from clue_ft.config.catalog import load_task
from clue_ft.data.examples import TextExample
from clue_ft.leaderboard.alignment import against_examples, against_pins
from clue_ft.leaderboard.predictions import Predictions
from tests.corpus import lines


def predictions(ids):
    return Predictions(list(ids), [None] * len(ids))


def damaged(ids, rng):
    """The same number of rows, in each way that a writer loses their alignment."""
    lost, repeated = rng.sample(range(len(ids)), 2)
    swapped = list(ids)
    swapped[lost], swapped[repeated] = ids[repeated], ids[lost]
    half = len(ids) // 2
    yield swapped
    yield [*ids[:lost], *ids[lost + 1 :], ids[repeated]]
    yield [*ids[:half], *ids[: len(ids) - half]]
    yield [*ids[::2], *ids[1::2]]
    yield [*ids[1:], ids[0]]


@pytest.mark.parametrize("seed", range(20))
def test_rows_moved_lost_or_repeated_are_found_under_any_numbering(seed):
    rng, task = random.Random(seed), load_task("afqmc")
    count = rng.randrange(8, 60)
    numbers = rng.sample(range(2 * count), count)
    for own in (numbers, [f"q-{key}" for key in numbers], [f"{key:04}" for key in numbers], list(range(count))):
        examples = [TextExample(id=key, text="甲") for key in own]
        for numbering in (own, range(count), range(1, count + 1), map(float, range(count)), map(str, range(count))):
            ids = list(numbering)
            assert not list(against_examples(predictions(ids), task, examples))
            for wrong in damaged(ids, rng):
                assert list(against_examples(predictions(wrong), task, examples)), wrong


@pytest.mark.parametrize("name", ["afqmc", "ocnli", "csl", "wsc"])
def test_they_are_found_without_the_data_too(name):
    task = load_task(name)
    test = task.test_set("1.1")
    for first in (0, 1):
        for wrong in damaged(list(range(first, first + test.rows)), random.Random(first)):
            assert list(against_pins(predictions(wrong), task, test))


@pytest.mark.parametrize(
    "ids", [[0] * 6, [None] * 6, [0, 1, None, 3, 4, 5], list("fedcba"), [[row] for row in range(6)]]
)
def test_ids_that_show_no_fault_pass(ids):
    examples = [TextExample(id=row, text="甲") for row in range(6)]
    assert not list(against_examples(predictions(ids), load_task("afqmc"), examples))


@pytest.mark.parametrize("ids", [range(6), range(1, 7), range(50, 56)])
def test_score_pairs_rows_around_an_unlabelled_one_and_refuses_a_repeat(cli, refusal, tmp_path, ids):
    labels = ["neutral", "entailment", "-", "contradiction", "neutral", "entailment"]
    gold = [{"id": 50 + row, "sentence1": "甲", "sentence2": "乙", "label": label} for row, label in enumerate(labels)]
    rows = [{"id": key, "label": label.replace("-", "neutral")} for key, label in zip(ids, labels, strict=True)]
    (tmp_path / "gold.json").write_text(lines(gold), encoding="utf-8")
    (tmp_path / "whole.json").write_text(lines(rows))
    (tmp_path / "repeat.json").write_text(lines([*rows[:5], rows[4]]))
    assert json.loads(cli("score", "ocnli", "whole.json", "--gold", "gold.json").out)["accuracy"] == 100
    assert "repeated or unknown" in refusal("score", "ocnli", "repeat.json", "--gold", "gold.json")


@pytest.mark.parametrize("seed", range(6))
def test_score_tells_lines_from_1_from_sorted_ids_despite_an_unlabelled_row(cli, refusal, tmp_path, seed):
    rng, count = random.Random(seed), 12
    labels = rng.choices(["neutral", "entailment", "contradiction"], k=count)
    rows = [{"id": line, "label": label} for line, label in enumerate(labels, 1)]
    (tmp_path / "rows.json").write_text(lines(rows))
    labels[seed] = "-"

    def command(ids):
        gold = zip(ids, labels, strict=True)
        text = lines({"id": key, "sentence1": "甲", "sentence2": "乙", "label": label} for key, label in gold)
        (tmp_path / "gold.json").write_text(text, encoding="utf-8")
        return "score", "ocnli", "rows.json", "--gold", "gold.json"

    for ids in (range(count), range(1, count + 1), rng.sample(range(100, 200), count)):
        assert json.loads(cli(*command(ids)).out)["accuracy"] == 100
    assert "pairs rows by position" in refusal(*command(rng.sample(range(1, count + 1), count)))
