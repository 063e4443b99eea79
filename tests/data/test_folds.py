from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clue_ft
from clue_ft.config.catalog import load_task
from clue_ft.config.schema import DataConfig
from clue_ft.data.examples import TextExample
from clue_ft.data.folds import assign_folds
from clue_ft.data.holdout import hold_out
from clue_ft.data.leaks import content_hashes, measure_leak
from clue_ft.data.splits import load_split, sample
from tests.corpus import lines, write


@given(st.lists(st.sampled_from("aaabbc"), min_size=1, max_size=60), st.integers(2, 5))
def test_each_fold_gets_its_share_of_each_class(labels, count):
    folds = assign_folds([TextExample(row, str(row), label=label) for row, label in enumerate(labels)], count)
    held = Counter(zip(folds, labels, strict=True))
    for label in set(labels):
        shares = [held[fold, label] for fold in range(count)]
        assert max(shares) - min(shares) <= 1


@given(st.lists(st.tuples(st.sampled_from(["甲", "_甲_", "乙", "丙", "丁"]), st.sampled_from("ab")), min_size=1))
def test_a_group_stays_in_one_fold(rows):
    examples = [TextExample(row, text, str(row), label=label) for row, (text, label) in enumerate(rows)]
    places = {(e.text.strip("_"), fold) for e, fold in zip(examples, assign_folds(examples, 3, "text"), strict=True)}
    assert len(places) == len({text for text, _ in places})


def test_each_fold_spans_a_regressions_range():
    folds = assign_folds([TextExample(row, str(row), label=float(row)) for row in range(100)], 4)
    assert set(Counter((fold, row // 20) for row, fold in enumerate(folds)).values()) == {5}


def test_the_folds_and_the_hashes_never_change():
    examples = [TextExample(row, f"文{row}", label="ab"[row % 2]) for row in range(8)]
    assert assign_folds(examples, 3) == [0, 2, 0, 0, 1, 2, 2, 1]
    assert content_hashes(examples[:1]).tolist() == [6899847376337416008]


@pytest.mark.parametrize(
    ("name", "group"),
    [("csl", "pair"), ("c3", "passage"), ("cmrc", "context"), ("chid", "group"), ("cluener", "text")],
)
def test_real_folds_share_no_group_and_hold_all_of_train(shared, name, group):
    task, folder = load_task(name), str(shared / "data")
    train, dev = (load_split(task, DataConfig(folder, folds=5, fold=1), part) for part in ("train", "dev"))
    assert not {getattr(e, group) for e in train.examples} & {getattr(e, group) for e in dev.examples}
    assert train.total + dev.total == load_split(task, DataConfig(folder), "train").total
    assert dev.total == pytest.approx(train.total / 4, rel=0.02)


@pytest.mark.parametrize("name", ["tnews", "chnsenticorp", "stsb", "wsc", "fewclue/tnews"])
def test_the_official_sets_are_known_and_their_overlap_is_no_leak(shared, name):
    task = load_task(name)
    train, dev = (load_split(task, DataConfig(str(shared / "data")), part) for part in ("train", "dev"))
    assert (train.unofficial, dev.unofficial) == (None, None)
    hashes = content_hashes(train.examples)
    assert measure_leak(task, None, dev, hashes).allowed == task.dev_in_train
    assert np.isin(content_hashes(dev.examples), hashes).sum() == task.dev_in_train
    assert not measure_leak(task, train, dev, hashes).warning("dev")
    dev = replace(dev, examples=sample(dev.examples, 200))
    assert measure_leak(task, None, dev, hashes).warning("dev") is None
    assert measure_leak(task, train, dev, content_hashes(train.examples + dev.examples[:60])).leaked


def test_dev_is_known_by_its_content_in_any_order(shared, tmp_path):
    task = load_task("afqmc")
    examples = load_split(task, DataConfig(str(shared / "data")), "dev").examples
    records = [{"sentence1": e.text, "sentence2": e.pair, "label": e.label} for e in reversed(examples)]

    def verdict():
        return load_split(
            task, DataConfig(dev_file=str(write(tmp_path / "dev.json", lines(records)))), "dev"
        ).unofficial

    assert verdict() is None
    records[0]["label"] = "10"[int(records[0]["label"])]
    assert "has its size, but other texts or answers" in verdict()


COPIES = ["{} ", "\u3000{}", "{}\u200b", "{}\r\n", "\ufeff{}"]


@given(st.lists(st.tuples(st.integers(0, 15), st.sampled_from(COPIES), st.sampled_from(["Ok", "ok", "ＯＫ"]))))
def test_near_copies_stay_on_one_side(copies):
    rows = [(number, "{}", "OK") for number in range(16)] + copies
    examples = [TextExample(n, form.format(f"评论{n}{word}"), label="ab"[n % 2]) for n, form, word in rows]
    train, dev = hold_out(examples, 0.3)
    assert dev and not {example.id for example in train} & {example.id for example in dev}
    assert len(set(zip((example.id for example in examples), assign_folds(examples, 3), strict=True))) == 16


def test_a_run_finds_the_dev_of_its_own_rules(train, tmp_path):
    rows = "".join(f"前提{row // 4}{' ' * (row % 2)},假设{row},{row // 4 % 2}\n" for row in range(80))
    keys = [f"data.train_file={write(tmp_path / 'a.csv', 'premise,hypothesis,label' + chr(10) + rows)}"]
    keys.append("task.grouped_by=text")

    def sizes_of_premises_in_dev(run):
        return set(Counter(text.split()[0] for text in clue_ft.load(run.path).dev().text).values())

    assert sizes_of_premises_in_dev(train("custom", *keys)) == {4}
    stored = train("custom", *keys, "data.rules=1")
    write(stored.config_file, stored.config_file.read_text(encoding="utf-8").replace("  rules: 1\n", ""))
    assert 1 in sizes_of_premises_in_dev(stored)
