"""`analyze`, on runs whose saved scores are replaced by known ones."""

import json
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support

import clue_ft
from clue_ft.answers.scores import Scores
from clue_ft.config.catalog import load_task
from clue_ft.data.infer_task import infer_task
from clue_ft.data.splits import read_split
from clue_ft.reports import charts
from tests.corpus import HANZI, write
from tests.helpers import run_of

HOSTILE = r"<script>alert(1)</script> $x_1$ & 100% \input{a} | *b* =SUM(A1)"
LABELS = ["甲", "乙", "丙"]


def table(name, count, seed, flipped=()):
    """The first character gives the label."""
    draw = random.Random(seed)
    rows = [
        {
            "id": f"r{row}",
            "text": HANZI[row % 3] * 2 + "".join(draw.choices(HANZI[10:], k=draw.randint(3, 12))),
            "label": LABELS[(row + (row in flipped)) % 3],
            "source": ["web", HOSTILE][row % 2],
            "price": row,
        }
        for row in range(count)
    ]
    pd.DataFrame(rows).to_csv(name, index=False)
    return name


@pytest.fixture
def own(train):
    files = [f"data.train_file={table('train.csv', 30, 0)}", f"data.dev_file={table('dev.csv', 120, 1)}"]
    return lambda *words: train("custom", *files, *words)


def answer(run, right, confidence=0.9, split="dev"):
    """Make the run right where `right` says, and else give the next label."""
    scores = Scores.load(run.scores_file(split), len(right))
    columns = [scores.candidates.tolist().index(LABELS[(row + (not ok)) % 3]) for row, ok in enumerate(right)]
    shares = np.tile((1 - np.broadcast_to(confidence, len(right))[:, None]) / 2, 3)
    shares[np.arange(len(right)), columns] = confidence
    replace(scores, logits=np.log(shares)).save(run.scores_file(split))
    return run


def analysed(cli, *words):
    finished = cli("analyze", *words, "--json")
    assert finished.status == 0, finished.err
    return json.loads(finished.out)


def test_the_figures_are_those_of_a_count_by_hand(cli, own):
    draw = np.random.RandomState(0)
    right, confidence = draw.rand(120) < 0.7, draw.uniform(0.4, 1, 120)
    run = answer(own(), right, confidence)
    found, dev = analysed(cli, run.path), clue_ft.load(run.path).dev()
    assert dev[[f"p({label})" for label in LABELS]].max(axis=1).tolist() == pytest.approx(confidence)

    expected = precision_recall_fscore_support(dev.gold, dev.predicted, labels=LABELS)
    for label, (precision, recall, f1, support) in zip(LABELS, np.transpose(expected), strict=True):
        wanted = {"precision": 100 * precision, "recall": 100 * recall, "f1": 100 * f1, "support": support}
        assert found["per_class"][label] == pytest.approx(wanted)
    bins = dev.groupby(pd.cut(dev.confidence, np.linspace(0, 1, 16)), observed=True)
    assert found["ece"] == pytest.approx(100 * (bins.mark.sum() - bins.confidence.sum()).abs().sum() / 120)
    for row in found["coverage"]:
        kept = dev[dev.confidence >= row["threshold"]]
        assert (row["coverage"], row["accuracy"]) == pytest.approx((len(kept) / 1.2, 100 * kept.mark.mean()))

    slices = found["slices"]
    assert slices["source: web"]["score"] == pytest.approx(100 * right[::2].mean())
    assert sum(own["examples"] for name, own in slices.items() if name.startswith("length")) == 120
    assert all(own["low"] <= own["score"] <= own["high"] for own in slices.values())
    assert found["shortcuts"] == {"majority": pytest.approx(100 / 3), "n-grams": pytest.approx(100, abs=15)}
    assert (found["fixed"], found["suspects"]) == (None, None)
    assert {"fixed", "suspects"} <= found["absent"].keys()


def test_a_slices_interval_holds_the_true_score_19_times_in_20(own):
    run, draw = own(), np.random.RandomState(0)
    parts = {f"part {number}": lambda e, n=number: int(e.id[1:]) % 8 == n for number in range(8)}
    covered = []
    for _ in range(25):
        slices = clue_ft.analyze(answer(run, draw.rand(120) < 0.85).path, slices=parts).slices.loc[list(parts)]
        covered += list((slices.low <= 85) & (slices.high >= 85))
    assert 0.91 <= np.mean(covered) <= 0.99


def test_what_changed_is_what_every_seed_agrees_on(cli, own):
    rows = np.arange(120)
    for seed in (1, 2, 3):
        unsteady = rows == 50 + seed
        answer(own(f"seed={seed}", "variant=base", "output_dir=base"), (rows >= 40) & ~unsteady)
        answer(own(f"seed={seed}", "variant=new", "output_dir=new"), (rows < 115) & (rows != seed))
    found = analysed(cli, "new", "--against", "base", "--by", "price")
    assert found["fixed"] == [f"r{row}" for row in range(40) if row not in (1, 2, 3)]
    assert found["broken"] == [f"r{row}" for row in range(115, 120)]
    cheap, middle = found["slices"]["price: 0 to 29"], found["slices"]["price: 60 to 89"]
    assert 0 < cheap["difference_low"] < cheap["difference"] == pytest.approx(100 * 29 / 30)
    assert middle["difference_low"] <= middle["difference"] == 0
    frames = clue_ft.analyze("new", against="base")
    assert (frames.broken.id.tolist(), frames["per_class"].shape) == (found["broken"], (3, 4))
    assert frames.broken.text.tolist() == pd.read_csv("dev.csv").text[115:].tolist()
    assert "2 configs" in cli("analyze", "new", "base").err


def test_unseen_leaves_out_what_any_stage_has_trained_on(cli, train, own):
    dev = pd.read_csv(table("dev.csv", 120, 1))
    pd.concat([pd.read_csv(table("more.csv", 9, 2)), dev[:12]]).to_csv("more.csv", index=False)
    run = own("train.transfer=more", "per_task.more.data.train_file=more.csv", "per_task.more.data.limit_dev=0")
    slices = analysed(cli, run.path)["slices"]
    assert (slices["unseen"]["examples"], slices["seen"]["examples"]) == (108, 12)


@pytest.mark.parametrize(
    ("task", "absent"),
    [
        ("ocnli", set()),
        ("csl", set()),
        ("c3", set()),
        ("chid", set()),
        ("cmrc", {"per_class", "n-grams"}),
        ("cluener", {"n-grams"}),
        ("stsb", {"per_class", "ece", "fixed", "broken"}),
        ("multilabel", set()),
    ],
)
def test_every_kind_of_answer_has_each_part_or_its_reason(cli, train, task, absent):
    words = []
    if task == "multilabel":
        rows = "".join(f"{HANZI[row % 3]}{HANZI[row + 5]},{('甲', '乙', '甲|乙')[row % 3]}\n" for row in range(40))
        task, words = "custom", [f"data.train_file={write(Path('tags.csv'), f'text,labels{chr(10)}{rows}')}"]
    runs = [train(task, *words, f"seed={seed}", "train.epochs=4", f"output_dir={seed % 2}") for seed in range(4)]
    found = analysed(cli, "0", "--against", "1", "--output", "a.tex", "--figures", "figures")
    assert found["absent"].keys() - {"suspects"} == absent
    assert found["slices"]["all"]["score"] == pytest.approx(np.mean([run.result()["score"] for run in runs[::2]]))
    assert len(list(Path().glob("figures/*.pdf"))) == (0 if "ece" in absent else 2)
    assert all(reason in cli("analyze", "0", "--against", "1").out for reason in found["absent"].values())
    if task == "cluener":
        assert sum(own["support"] for own in found["per_class"].values()) == sum(
            map(len, clue_ft.load(runs[0].path).dev().gold.str.split())
        )
    assert analysed(cli, "0", "--output", "a.tex")
    train(task, *words, "data.folds=2", "data.fold=0", "output_dir=folds")
    assert analysed(cli, "folds")["suspects"] is not None


@pytest.mark.parametrize("ending", ["xlsx", "csv"])
def test_suspects_go_to_a_spreadsheet_that_trains_again_with_no_row_lost(cli, tiny, train, ending):
    flipped = {7, 33, 80, 101}
    rows = pd.read_csv(table("noisy.csv", 120, 0, flipped)).rename(columns={"label": "类别"})
    conflicting = rows[:1].assign(id="copy", 类别="丙")
    pd.concat([rows, conflicting, rows[1:2].assign(id="empty", 类别="")]).to_csv("noisy.csv", index=False)
    learn = ["train.epochs=8", "train.lr=1e-2", "model.dropout=0"]
    assert cli("task=custom", "data.train_file=noisy.csv", "data.folds=3", *tiny, *learn).status == 0
    found = analysed(cli, "outputs", "--suspects", f"mend.{ending}")
    worst = found["suspects"][:5]
    assert {suspect["id"] for suspect in worst} == {"copy", *(f"r{row}" for row in flipped)}
    assert all(s["suggested"] == LABELS[HANZI.index(s["text"][0])] != s["label"] for s in worst)
    assert found["conflicts"] == [["r0", "copy"]]

    sheet = (pd.read_excel if ending == "xlsx" else pd.read_csv)(f"mend.{ending}")
    assert sheet.id[:5].tolist() == [suspect["id"] for suspect in worst]
    original = pd.read_csv("noisy.csv")
    assert (
        sheet[original.columns]
        .sort_values("id", ignore_index=True)
        .equals(original.sort_values("id", ignore_index=True))
    )
    sheet.loc[:4, "类别"] = sheet["suggested (clue_ft)"][:5]
    (sheet.to_excel if ending == "xlsx" else sheet.to_csv)(f"mend.{ending}", index=False)
    again = train("custom", f"data.train_file=mend.{ending}", "data.limit_dev=0", "output_dir=again")
    assert (again.config().task.fields["label"], again.result()["data"]["train"]["examples"]) == (["类别"], 121)
    assert "would overwrite" in cli("analyze", "outputs", "--suspects", f"mend.{ending}").err


def rows_of(name, count=45):
    draw = random.Random(name)
    return [(HANZI[row % 3] * 2 + "".join(draw.choices(HANZI[10:], k=12)), row % 3) for row in range(count)]


LAYOUTS = {
    "unknown names": {"a.csv": ("正文,心情\n", lambda text, label: f"{text},{LABELS[label]}\n")},
    "no header": {"a.tsv": ("", lambda text, label: f"{label}\t{text}\n")},
    "fasttext": {"a.txt": ("", lambda text, label: f"__label__c{label} {text}\n")},
    "flags": {"a.csv": ("text,口味,速度\n", lambda text, label: f"{text},{int(label > 0)},{int(label != 1)}\n")},
    "lists": {"a.jsonl": ("", lambda text, label: json.dumps({"text": text, "labels": LABELS[label:]}) + "\n")},
    "numbers": {"a.csv": ("text,score,note\n", lambda text, label: f"{text},{label + ord(text[5]) % 9 / 10},x\n")},
    "two files": {
        "a.csv": ("text,label\n", lambda text, label: f"{text},{label}\n"),
        "b.csv": ("标签,评论\n", lambda text, label: f"{label},{text}\n"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_spreadsheet_is_read_as_its_source_was_also_with_suggestions_pasted_in(cli, tiny, layout):
    def read(*files):
        task, _ = infer_task(load_task("custom"), list(map(Path, files)))
        return task, sorted((e.texts, e.gold) for e in read_split(task, list(map(Path, files)), True).examples)

    for name, (header, line) in LAYOUTS[layout].items():
        write(Path(name), header + "".join(line(*row) for row in rows_of(name)))
    files = list(LAYOUTS[layout])
    assert cli("task=custom", f"data.train_file=[{','.join(files)}]", "data.folds=2", *tiny).status == 0
    suspects = analysed(cli, "outputs", "--suspects", "mend.xlsx")["suspects"]
    (task, examples), (again, same) = read(*files), read("mend.xlsx")
    assert (same, again.labels, again.unused_columns.keys()) == (examples, task.labels, task.unused_columns.keys())
    if layout != "flags":
        sheet = pd.read_excel("mend.xlsx", dtype=str)
        sheet.loc[:1, again.fields["label"][0]] = sheet["suggested (clue_ft)"][:2]
        sheet.to_csv("mended.csv", index=False)
        mended, changed = read("mended.csv")
        assert mended.labels == task.labels
        assert sorted(texts[0] for texts, _ in set(changed) - set(examples)) == sorted(s["text"] for s in suspects[:2])


def test_a_row_that_the_spreadsheet_lacks_is_named(cli, tiny):
    rows = "".join(f"{text},{label}\n" for text, label in rows_of("a"))
    write(Path("a.csv"), f"text,label\n甲,乙,1\n没有标签,\n{rows}")
    assert cli("task=custom", "data.train_file=a.csv", "data.folds=2", "seed=1,2", *tiny).status == 0
    assert "lacks 1 of the rows" in cli("analyze", "outputs", "--suspects", "mend.csv").err
    assert pd.read_csv("mend.csv").set_index("text")["note (clue_ft)"]["没有标签"] == "unusable, so skipped"
    assert "challenge: a, leaked" in analysed(cli, "outputs", "--challenge", "a.csv")["slices"]
    shutil.rmtree(next(Path("outputs").glob("*seed2*")))
    assert "Seed 2 has only 1 of 2 folds" in cli("analyze", "outputs").err


def test_slices_take_values_as_people_write_them(own):
    dev = pd.read_csv("dev.csv", dtype=str)
    dev.loc[0, "price"], dev.loc[1:2, "source"] = "待定", None
    dev.to_csv("dev.csv", index=False)
    functions = {"match": lambda e: re.search(HANZI[0], e.text), "kind": lambda e: e.id == "r5" and "fifth"}
    sizes = clue_ft.analyze([own().path], by="price", slices=functions).slices.examples
    assert sizes[["match", "kind: fifth", "source: (empty)", "price: 待定"]].tolist() == [40, 1, 2, 1]
    assert (len(sizes.filter(like="price")), len(sizes.filter(like="kind"))) == (5, 1)


def test_coverage_ranks_each_seeds_answers_by_themselves(own):
    right = np.arange(120) >= 60
    for seed, lowest in ((1, 0.4), (2, 0.999999)):
        run = answer(
            own(f"seed={seed}"), right, np.linspace(lowest, lowest + 9e-7, 120) if seed == 2 else 0.4 + right / 9
        )
    half = clue_ft.analyze("outputs").coverage.iloc[-1]
    assert (half.accuracy, "threshold" in half) == (100, False)
    confidence = clue_ft.load(run.path).dev().confidence
    for row in clue_ft.analyze(run.path).coverage.itertuples():
        assert 100 * (confidence >= row.threshold).mean() == pytest.approx(row.coverage)


def test_challenge_sets_are_scored_once_and_then_need_no_model(cli, own):
    run = own("train.epochs=20", "train.lr=1e-2", f"data.test_public_file={table('test.csv', 30, 4)}")
    pd.concat([pd.read_csv(table("hard.csv", 20, 3, range(20))), pd.read_csv("train.csv")[:5]]).to_csv(
        "hard.csv", index=False
    )
    found = analysed(cli, run.path, "--challenge", "难=hard.csv", "--challenge", "test.csv")["slices"]
    assert found["challenge: test"]["score"] == pytest.approx(run.result()["test_public"]["accuracy"])
    assert (found["challenge: 难"]["examples"], found["challenge: 难, unseen"]["examples"]) == (25, 20)
    assert found["challenge: 难, unseen"]["score"] < 30 < found["challenge: test"]["score"]
    shutil.rmtree(run.model)
    assert analysed(cli, run.path)["slices"] == found
    assert analysed(cli, run.path, "--split", "test_public")["slices"]["all"] == found["challenge: test"]
    table("hard.csv", 20, 9)
    assert "has changed" in analysed(cli, run.path)["absent"]["challenge: 难"]


def test_a_function_slices_from_the_command_line(cli, own, module):
    module(
        "cuts",
        "def first(example):\n    return example.text[0]\n\ndef long(example):\n    return len(example.text) > 99",
    )
    slices = analysed(cli, own().path, "--slice", "cuts.first", "--slice", "cuts.long")["slices"]
    assert [own["examples"] for name, own in slices.items() if name.startswith(("first", "long"))] == [40] * 3


def test_missing_data_names_the_flag_that_finds_it(cli, refusal, own, train, tiny, data_dir):
    run = own()
    Path("moved").mkdir()
    Path("train.csv").rename("moved/train.csv")
    assert "--data-dir" in analysed(cli, run.path)["absent"]["n-grams"]
    Path("dev.csv").rename("moved/dev.csv")
    assert "--data-dir" in refusal("analyze", run.path)
    assert "n-grams" in analysed(cli, run.path, "--data-dir", "moved")["shortcuts"]
    assert "Did you mean source?" in refusal("analyze", run.path, "--data-dir", "moved", "--by", "sorce")
    assert "different dev sets" in refusal("analyze", train("ocnli").path, "--against", train("afqmc").path)


def test_a_users_text_stays_text(cli, own):
    run = own(f"variant='{HOSTILE[:25]}'")
    for output in ("a.tex", "a.md"):
        assert cli("analyze", run.path, "--output", output).status == 0
    assert cli("report", run.path, "--output", "page.html").status == 0
    latex, markdown, page = (Path(file).read_text(encoding="utf-8") for file in ("a.tex", "a.md", "page.html"))
    assert r"\textbackslash{}input\{a\}" in latex
    assert not re.search(r"\\input|(?<!\\)[$%]", latex.partition("\n")[2].replace("{!}{%", ""))
    assert "&lt;script&gt;" in markdown
    assert "source: &lt;script&gt;" in page
    assert "<script" not in markdown + page


def test_in_the_page_a_variant_keeps_its_colour_and_no_plot_comes_twice(cli, train):
    for task, scores in {"ocnli": (10, 20, 30), "tnews": (30, 10, 20)}.items():
        for (variant, words), score in zip(
            {"base": [], "a": ["train.freeze=1"], "b": ["train.ema=0.5"]}.items(), scores, strict=True
        ):
            run = train(task, f"variant={variant}", *words)
            run.result_file.write_text(json.dumps(run.result() | {"score": float(score)}), encoding="utf-8")
    assert cli("report", "outputs", "--baseline", "base", "--output", "page.html").status == 0
    page = Path("page.html").read_text(encoding="utf-8")
    legends = re.findall(r'<li style="color: (#\w+)">● <span>(\w+)', page)
    assert (len(legends), len(set(legends)), len({colour for colour, _ in legends})) == (6, 3, 3)
    assert {colour for colour, _ in legends} <= set(charts.COLOURS)
    for section in page.split("<h2")[1:]:
        assert section.count("<svg") == 5  # loss, dev score, score by variant, reliability and coverage


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "counted"),
    [
        ("tnews", {"n-grams": 56.1, "majority": 10.9}),
        ("ocnli", {"hypothesis alone": 53.1, "majority": 37.4}),
        ("csl", {"keywords alone": 73.9, "recurring keywords": 87.5}),
        ("afqmc", {"second text alone": 65.7, "majority": 69.0}),
    ],
)
def test_the_shortcuts_of_the_real_sets(cli, tiny, shared, task, counted):
    words = [f"data.dir={shared / 'data'}", "train.max_steps=1", "data.limit_test=0", "data.max_length=8"]
    found = analysed(cli, run_of(cli(f"task={task}", *tiny, *words)).path)
    assert all(-1 < found["shortcuts"][name] - score < 7 for name, score in counted.items()), found["shortcuts"]
    if task == "tnews":
        assert found["slices"]["seen"]["examples"] == pytest.approx(1099, abs=15)
