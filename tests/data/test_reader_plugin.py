"""`task.reader._target_`: a user's function reads the files. All their content is made up."""

import json
import random
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import clue_ft
from clue_ft import BlankExample, ChoiceExample, Mention, SpanExample, TaggedExample, TextExample, UserError
from clue_ft.data.splits import load_split
from clue_ft.pipeline.arguments import configure_from
from clue_ft.pipeline.configure import configure
from clue_ft.pipeline.inputs import load_inputs
from clue_ft.results.dev import dev_examples
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.results.naming import run_name
from clue_ft.results.trust import Trust
from tests.corpus import HANZI, write
from tests.helpers import ROOT, json_lines, run_of, weights

TEXTS = [HANZI[row : row + 9] for row in range(40)]
MODULE = """
from clue_ft import TextExample

def read(path, cut=99):
    for row, line in enumerate(open(path, encoding="utf-8")):
        label, _, text = line.strip().rpartition("<>")
        yield TextExample(f"r{row}", text[:cut], label=int(label) if label else None)
"""
OWN = ("data.train_file=train.odd", "task.reader._target_=odd.read")


def odd_file(name, texts=TEXTS, labels=(100, 101)):
    return write(Path(name), "".join(f"{labels[row % 2]}<>{text}\n" for row, text in enumerate(texts)))


@pytest.fixture
def odd(module):
    odd_file("train.odd")
    module("odd", MODULE)


@pytest.fixture
def settled(checkpoint):
    """The config for a reader that yields these values, and its training examples."""

    def call(values, task="custom", **keys):
        keys = {"data.train_file": odd_file("a.odd"), "data.limit_dev": 0, "task__reader": lambda path: values} | keys
        config, _ = configure_from(task, checkpoint("bert"), keys, {})
        return config, load_split(config.task, config.data, "train").examples

    return call


def texts(*labels, **more):
    return [TextExample(row, TEXTS[row], label=label, **more) for row, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("values", "keys", "head", "labels", "golds"),
    [
        (texts("b", "a,b", "A"), {}, "classification", ["A", "a,b", "b"], ["b", "a,b", "A"]),
        (texts(10, np.int64(2)), {}, "classification", ["2", "10"], ["10", "2"]),
        (texts(True, False, pair="乙"), {}, "classification", ["false", "true"], ["true", "false"]),
        (texts("b", "a"), {"task.labels": ["c", "b", "a"]}, "classification", ["c", "b", "a"], ["b", "a"]),
        (texts(["b", "a"], [], {"a"}), {}, "multilabel", ["a", "b"], [("a", "b"), (), ("a",)]),
        (texts([3, 10], np.array([3])), {}, "multilabel", ["3", "10"], [("10", "3"), ("3",)]),
        (texts(1, np.float32(2.5)), {}, "regression", [], [1.0, 2.5]),
        (texts(1, 5), {"head": "regression"}, "regression", [], [1.0, 5.0]),
        (texts(1.0, 0.0), {"head": "classification"}, "classification", ["0", "1"], ["1", "0"]),
        (
            [TaggedExample(0, "北京大学", [(0, 4, "ORG"), [0, 2, "LOC", "北京"]])],
            {},
            "tagging",
            ["LOC", "ORG"],
            [(Mention(0, 2, "LOC", "北京"), Mention(0, 4, "ORG", "北京大学"))],
        ),
        (
            [SpanExample(0, "哪", "在北京", "北京"), SpanExample(1, "谁", "他", [""])],
            {},
            "span",
            [],
            [("北京",), ("",)],
        ),
        ([SpanExample(0, "哪", "在北京", span=[1, 3])], {}, "span", [], [("北京",)]),
        ([ChoiceExample(0, "文", "问", ["甲", "乙"], 1)], {}, "choice", [], [1]),
        ([BlankExample(0, ["前", "后"], 0, ["甲", "乙"], 7, 1)], {}, "choice", [], [1]),
    ],
)
def test_the_task_follows_from_the_examples(settled, values, keys, head, labels, golds):
    config, examples = settled(values, **keys)
    assert (config.head["name"], config.task.labels) == (head, labels)
    assert [example.gold for example in examples] == golds
    assert all(example.trainable for example in examples)
    assert ("pair" in config.task.fields) == (getattr(values[0], "pair", None) is not None)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (None, "expected it to yield examples, got None"),
        ([], "it yielded no example"),
        ([{"text": "甲"}], "example 1: expected one of clue_ft's TextExample.* got dict"),
        ([*texts("a", "b"), TaggedExample("x", "甲", ())], r"example 3 \(id 'x'\): it is a TaggedExample"),
        ([*texts("a", "b"), *texts("a", pair="乙")], "example 3 .* has a `pair`"),
        (texts("a", "b", None), "example 3 .* no label"),
        (texts(1.0, float("nan")), "example 2 .* no label"),
        (texts("a", 0.5), "example 2 .* Yield labels of one type"),
        (texts("a", ["b"]), "example 2 .* Yield labels of one type"),
        (texts([0, 1, 0]), "example 1 .* multi-hot"),
        ([TextExample(0, None, label="a")], "example 1 .* text should be text"),
        ([TextExample(0, "甲", "a"), TextExample(1, "乙", "b")], "example 1 .* no label"),
        ([TaggedExample(0, "北京", [(0, 1, "LOC", "北京")])], r"example 1 .* text\[0:1\] is '北'"),
        ([TaggedExample(0, "北京", [(0, 3, "LOC")])], "example 1 .* within 2 characters"),
        ([TaggedExample(0, "北京", ["B-LOC", "I-LOC"])], r"example 1 .* \(start, end, label\)"),
        ([SpanExample(0, "哪", "在北京", ["北京"], (0, 2))], r"example 1 .* context\[0:2\] is '在北'"),
        ([SpanExample(0, "哪", "在北京")], "example 1 .* no answers"),
        ([SpanExample(key, "哪", "在北京", ["北京"]) for key in (1, "1")], "example 2 .* must be unique"),
        ([ChoiceExample(0, "文", "问", ["甲", "乙"], 2)], "example 1 .* from 0 to 1"),
    ],
)
def test_a_fault_names_the_key_the_file_and_the_example(settled, values, cause):
    with pytest.raises(UserError, match=rf"^task\.reader on .*a\.odd\W+{cause}"):
        settled(values)


def test_the_readers_own_exception_is_not_caught(settled):
    with pytest.raises(ZeroDivisionError):
        settled(1 / row for row in [0])


def test_a_reader_that_shuffles_is_refused_since_train_and_dev_would_overlap(settled):
    def shuffled(path):
        return random.SystemRandom().sample(texts(*"ab" * 20), 40)

    with pytest.raises(UserError, match="seed any randomness"):
        settled(None, task__reader=shuffled)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("task.reader.cutt=1", "There is no key 'task.reader.cutt'"),
        ("data.encoding=gbk", "data.encoding has no effect"),
        ("data.columns.text=1", "data.columns.text has no effect"),
        ("task.reader=odd.read", "task.reader._target_=my_ideas.read"),
        ("data.train_file=gone.odd", "Cannot read .*gone.odd"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(odd, override, cause):
    with pytest.raises(UserError, match=cause):
        configure("task=custom", *OWN, override)


def test_the_name_follows_the_examples(odd, module, tiny):
    def name(*overrides):
        config = configure("task=custom", *tiny, *OWN, *overrides)
        return run_name(config, load_inputs(config).fingerprints)

    first = name()
    module("odd", MODULE.replace("row", "number"))
    assert name() == first
    names = {first, name("task.reader.cut=5")}
    for edit in ("text[1:cut]", "text[:cut], keep=[(0, 2)]"):
        module("odd", MODULE.replace("text[:cut]", edit))
        names.add(name())
    assert len(names) == 4


def test_a_built_in_task_reads_its_other_files_itself(odd, tiny):
    plain = configure("task=tnews", *tiny)
    config = configure("task=tnews", *tiny, *OWN, "task.name=renamed")
    assert [example.text for example in load_split(config.task, config.data, "train").examples] == TEXTS
    assert load_split(config.task, config.data, "dev").examples == load_split(plain.task, plain.data, "dev").examples
    assert configure("task=tnews", *tiny, "task.reader._target_=null") == plain
    odd_file("train.odd", labels=(100, 7))
    with pytest.raises(UserError, match=r"example 2 .* '7' is not a label of tnews"):
        load_inputs(configure("task=tnews", *tiny, *OWN))


def test_without_own_files_it_reads_the_tasks_also_in_a_zip(odd, tiny):
    Path("zips").mkdir()
    with zipfile.ZipFile("zips/tnews_public.zip", "w") as archive:
        archive.write("train.odd", "train.json")
    config = configure("task=tnews", *tiny, "data.dir=zips", OWN[1])
    assert [example.text for example in load_split(config.task, config.data, "train", False).examples] == TEXTS


def test_folds_of_several_files_hold_each_example_once(odd):
    odd_file("more.odd", [text[::-1] for text in TEXTS])
    devs = []
    for fold in range(3):
        config = configure(
            "task=custom", *OWN, "data.train_file=[train.odd,more.odd]", "data.folds=3", f"data.fold={fold}"
        )
        devs += [example.text for example in load_split(config.task, config.data, "dev").examples]
    assert sorted(devs) == sorted(TEXTS + [text[::-1] for text in TEXTS])


def test_a_yaml_file_names_it_and_the_command_line_adds_to_that(odd, cli, tiny):
    write(Path("my/experiment/odd.yaml"), "# @package _global_\ntask:\n  reader: {_target_: odd.read, cut: 4}\n")
    shown = cli("--config-dir", "my", "task=tnews", "experiment=odd", *tiny, OWN[0], "task.reader.cut=5", "--cfg")
    assert "odd.read" in shown.out and "cut: 5" in shown.out, shown.err
    facts = json.loads(cli("preview", "train.odd", OWN[1], "task.reader.cut=3", "--json").out)
    assert (facts["label_counts"], facts["first"]["text"]) == ({"100": 20, "101": 20}, TEXTS[0][:3])


def test_a_run_is_that_of_the_same_table_and_opens_without_its_reader(odd, module, cli, train, refusal):
    odd_file("dev.odd", TEXTS[:4] + [text[::-1] for text in TEXTS[:4]])
    write(Path("new.odd"), "".join(f"<>{text}\n" for text in TEXTS[:3]))
    for name in ("train", "dev"):
        write(Path(f"{name}.tsv"), "label\ttext\n" + Path(f"{name}.odd").read_text("utf-8").replace("<>", "\t"))
    table = train("custom", "data.train_file=train.tsv", "data.dev_file=dev.tsv", "output_dir=tables")
    run = train("custom", *OWN, "data.dev_file=dev.odd", "data.test_file=new.odd", "data.test_public_file=dev.odd")
    assert weights(run) == weights(table)
    assert run.result()["dev_in_train"]["examples"] == 4

    del sys.modules["odd"]
    module("odd", "raise SystemExit('imported')")
    answers = clue_ft.load(run.path).predict(TEXTS[:3])
    assert answers == clue_ft.load(run.path).predict([TextExample(0, text) for text in TEXTS[:3]])
    assert set(answers) <= {100, 101}
    for command in (["report", "--output", "a.html"], ["status"], ["export", "--output", "exported"]):
        assert cli(command[0], run.path, *command[1:]).status == 0
    assert "odd.read" in Path("a.html").read_text("utf-8")
    with pytest.raises(UserError, match=r"odd\.read.*trust_code=True"):
        clue_ft.load(run.path).dev()
    score = ("score", "custom", run.predictions_file("dev"))
    predict = ("predict", run.path, "--input", "new.odd")
    for command in (score, predict, predict[:2]):
        assert "--trust-code" in refusal(*command)

    module("odd", MODULE + "\nUNUSED = 1\n")
    trusted = clue_ft.load(run.path, trust_code=True)
    assert len(trusted.dev()) == 8
    assert trusted.predict(Path("new.odd")) == answers
    assert "8 dev examples" in cli("export", run.path, "--output", "checked", "--trust-code").out
    assert json.loads(cli(*score, "--trust-code").out)["accuracy"] == run.result()["score"]
    assert json.loads(cli(*score, "--gold", "dev.odd", OWN[1]).out)["accuracy"] == run.result()["score"]
    assert cli(*predict[:2], "--trust-code").status == 0
    assert cli(*predict, "--trust-code", "--output", "out.jsonl").status == 0
    assert {row["id"]: row["label"] for row in json_lines(Path("out.jsonl"))} == dict(
        zip(["r0", "r1", "r2"], answers, strict=True)
    )
    module("odd", MODULE.replace("[:cut]", "[::-1]"))
    assert "reader has been edited" in refusal(*predict, "--trust-code")


def test_first_stages_have_their_readers(odd, train, pretrained):
    own = [f"per_task.tnews.{override}" for override in OWN]
    train("custom", *OWN, f"model.path={pretrained}", "train.tapt=0.5", "train.transfer=tnews", *own)
    sources = [
        json.loads(file.read_text("utf-8"))["data"]["train"]["source"] for file in Path("outputs").glob("*/result.json")
    ]
    assert [Path(source).name for source in sources] == ["train.odd"] * 3


def test_a_sweep_over_its_key_gives_a_run_for_each(odd, cli, tiny):
    assert cli("task=custom", *tiny, *OWN, "task.reader.cut=3,4").status == 0
    runs = [FinishedRun(RunFolder(file.parent)) for file in Path("outputs").glob("*/result.json")]
    assert sorted(len(dev_examples(run, trust=Trust(True, ""))[0].text) for run in runs) == [3, 4]


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_pretraining_gets_a_reader_that_cannot_be_imported(finetune, pretrained, processes):
    keys = {"data.train_file": odd_file("a.odd"), "train.tapt": 0.5, "train.processes": processes}
    assert "tapt" in finetune("custom", pretrained, task__reader=lambda _: texts(*"ab" * 20), **keys).path.name


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_an_object_from_python_reads_blanks(finetune, processes):
    def read(path, options):
        for row, text in enumerate(TEXTS):
            yield BlankExample(row, (text[:3], text[3:6], text[6:]), row % 2, options, row // 2, row % 2)

    keys = {"data.train_file": odd_file("a.odd"), "train.processes": processes}
    run = finetune({"reader": read}, **{"task.reader.options": ["甲", "乙", "丙"]}, **keys)
    assert len(run.dev()) == 4
    assert finetune("custom", task__reader=read, task__reader__options=["甲", "乙", "丙"], **keys).path == run.path


def test_the_brat_example_keeps_nested_entities_and_line_ends(cli, tiny, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    Path("corpus").mkdir()
    for row, text in enumerate(TEXTS[:12]):
        Path(f"corpus/d{row:02}.txt").write_bytes(f"题\r\n{text}".encode())
        write(
            Path(f"corpus/d{row:02}.ann"), f"T1\tORG 3 7\t{text[:4]}\nT2\tLOC 3 5\t{text[:2]}\nR1\tIn Arg1:T2 Arg2:T1\n"
        )
    command = ("task=custom", "data.train_file=corpus", "task.reader._target_=examples.brat.read")
    run = run_of(cli(*command, *tiny))
    (dev,) = dev_examples(FinishedRun(run), trust=Trust(True, ""))
    assert dev.label == (Mention(3, 5, "LOC", dev.text[3:5]), Mention(3, 7, "ORG", dev.text[3:7]))
    shutil.copy("corpus/d00.txt", "new.txt")
    assert json.loads(cli("predict", run.path, "--input", "new.txt", "--trust-code").out)["id"] == "new"


def test_a_report_tests_significance_without_the_reader(train, odd, module):
    odd_file("dev.odd", TEXTS[::-1])
    for variant, rate in (("base", 0), ("fast", 1e-2)):
        for seed in (1, 2):
            train("custom", *OWN, "data.dev_file=dev.odd", f"variant={variant}", f"train.lr={rate}", f"seed={seed}")
    del sys.modules["odd"]
    module("odd", "raise SystemExit('imported')")
    table = clue_ft.report(baseline="base")
    (column,) = [name for name in table if name.endswith("_p")]
    assert 0 < table[column].dropna().item() <= 1
