from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clue_ft.config.catalog import load_task
from clue_ft.config.schema import DataConfig
from clue_ft.data.examples import TextExample
from clue_ft.data.folds import assign_folds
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
    assert measure_leak(task, None, dev, hashes)[:2] == (task.dev_in_train, task.dev_in_train)
    dev.examples = sample(dev.examples, 200)
    assert measure_leak(task, None, dev, hashes).warning is None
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
