import csv
import html.parser
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clue_ft
from clue_ft.answers.scores import Scores
from clue_ft.config.catalog import load_board
from clue_ft.data.examples import TextExample
from clue_ft.reports import charts
from clue_ft.reports.analysis import classes
from clue_ft.reports.analysis.subject import Subject
from clue_ft.results.dev import DataAccess, dev_scores
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from tests.corpus import lines, write
from tests.helpers import RELEASED, finish, json_lines, variant

STORED = RunFolder(RELEASED / "format1")
HOSTILE = "=1+1|<script>x</script>_50% \\input{a} [b](c) &amp; \x1b[2J\n模型"


def official(run=STORED):
    return {name: split | {"unofficial": None} for name, split in run.result()["data"].items()}


def rows(out):
    return [" ".join(line.split()) for line in out.splitlines()]


class Page(html.parser.HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.attributes, self.pieces = Counter(), [], []
        self.feed(Path(file).read_text(encoding="utf-8"))
        self.curves = self.attributes.count(("id", "curve"))
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes

    def handle_data(self, data):
        self.pieces.append(data)


def test_a_cell_is_the_best_configs_mean_beside_labelled_baselines(cli):
    for lr, own in {1e-5: [90, 50, 55], 2e-5: [69, 71, 70]}.items():
        for seed, score in enumerate(own):
            variant(STORED, f"study/{lr}-{seed}", lr, seed=seed, score=score, data=official())
    variant(STORED, "study/small", score=99, num_layers=1, lr=3e-5)
    variant(STORED, "study/no-dev", score=None, lr=4e-5)
    out = rows(cli("report", "study").out)
    for row in (
        "model split ocnli",
        "tiny dev 70.00 ± 1.00 (3, best of 2)",
        "tiny (1 layer) dev 99.00 (1)*",
        "bert-base published dev 75.22",
        "bert-base published test 1.0 72.20",
        "human published test 90.30",
        "Runs without a dev score are left out: 1.",
    ):
        assert row in out
    assert "ocnli tiny train.lr=1e-05 1e-05-0 65.00 ± 21.79 (3)" in rows(cli("report", "study", "--configs").out)


def test_a_score_on_limited_data_never_hides_one_on_the_official(cli):
    variant(STORED, "study/whole", score=60, data=official())
    variant(STORED, "study/limited", lr=1e-5, score=99)
    assert "tiny dev 60.00 (1, best of 2)" in rows(cli("report", "study").out)


def test_checkpoints_of_one_name_get_a_row_each(cli):
    for name in ("aaaaaa", "bbbbbb"):
        variant(STORED, f"study/{name}", model_fingerprint=name)
    assert {"tiny @aaaaaa dev 100.00 (1)*", "tiny @bbbbbb dev 100.00 (1)*"} < set(rows(cli("report", "study").out))


def test_the_composite_needs_all_the_boards_tasks(cli):
    def composites():
        cli("report", "study", "--output", "table.csv")
        with Path("table.csv").open(encoding="utf-8-sig") as file:
            return {(row["model"], row["split"]): row.get("clue1.1") for row in csv.DictReader(file)}

    for score, task in enumerate(load_board("clue1.1").tasks):
        assert not score or set(composites().values()) == {None}
        variant(STORED, f"study/{task}", task=task, score=score)
    variant(STORED, "study/other", model="other", model_fingerprint="other")
    found = composites()
    assert (found["tiny", "dev"], found["other", "dev"], found["human", "published test"]) == ("4.0", "", "86.678")
    assert (found["bert-base", "published dev"], found["bert-base", "published test 1.0"]) == ("71.6411", "")


def test_users_text_stays_text(cli):
    variant(STORED, "study/run", model=HOSTILE)
    made = {}
    for ending in ("md", "tex", "csv", "html"):
        finished = cli("report", "study", "--output", f"报告.{ending}")
        made[ending] = Path(f"报告.{ending}").read_text(encoding="utf-8")
    assert "\\x1b[2J\\n模型" in finished.out
    assert r"=1+1\|&lt;script&gt;x&lt;/script&gt;\_50% \\input{a} \[b\](c) &amp;amp;" in made["md"]
    assert r"\_50\% \textbackslash{}input\{a\} {[}b](c) \&amp;" in made["tex"]
    assert made["csv"].splitlines()[1].startswith("'=1+1|")
    assert HOSTILE in Page("报告.html").pieces
    assert "script" not in Page("报告.html").tags


@pytest.fixture
def study(train, data_dir, tmp_path):
    """Two rates by two seeds, on a dev set with genres, difficulties and markup."""
    records = json_lines(data_dir / "ocnli_public/dev.json")
    for row, record in enumerate(records):
        record |= {"genre": "新闻" if row < 4 else "<b>lit</b>", "level": "easy" if row else None}
        record["sentence2"] += "<img src=x onerror=alert(1)>"
    dev = write(tmp_path / "dev.json", lines(records))
    return [
        train("ocnli", f"data.dev_file={dev}", "train.epochs=3", f"train.lr={lr}", f"seed={seed}")
        for lr in (1e-9, 3e-3)
        for seed in (1, 2)
    ], [record["label"] for record in records]


def test_the_page_agrees_with_the_runs_predictions(study, cli):
    runs, golds = study
    right = np.array([[row["label"] for row in json_lines(run.dev_predictions)] for run in runs]) == golds
    out = cli("report", "outputs", "--output", "page.html", "--compare", runs[2].path, runs[0].path).out
    page, gap = Page("page.html"), 100 * (right[2:].mean() - right[:2].mean())
    assert f"train.lr=0.003 (2 seeds) minus bert train.lr=1e-09 (2 seeds) is {gap:+.2f}" in out
    best = right[2:] if gap > 0 else right[:2]
    assert f"genre: <b>lit</b> 7 {100 * best[:, 4:].mean():.2f}" in page.text
    assert f"genre: 新闻 4 {100 * best[:, :4].mean():.2f}" in page.text
    assert f"difficulty: easy 10 {100 * best[:, 1:].mean():.2f}" in page.text
    for heading in ("training loss", "dev accuracy", "Confusion matrix", "two best configs"):
        assert heading in page.text
    assert page.text.count("<img src=x") >= (~best).all(axis=0).sum() > 0
    assert (page.tags["svg"], page.curves) == (5, 9)
    assert {"img", "script", "link", "b"}.isdisjoint(page.tags)
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith(("src", "href")))


@pytest.mark.parametrize("task", ["cmrc", "c3", "chid"])
def test_the_page_for_other_heads(train, cli, task):
    train(task, "train.epochs=0")
    assert cli("report", "outputs", "--output", "page.html").status == 0
    text = Page("page.html").text
    assert "Most confident errors" in text
    assert ("Confusion matrix" in text) == (task != "cmrc")


def test_a_run_of_an_earlier_release_needs_its_data_only_for_error_analysis(cli, data_dir):
    assert "--data-dir" in cli("report", STORED.path, "--output", "page.html").err
    assert "Learning curves" in Page("page.html").text
    cli("report", STORED.path, "--output", "page.html", "--data-dir", data_dir)
    assert "entailment 4 neutral 4 contradiction 3" in Page("page.html").text


def test_only_answers_to_the_same_examples_are_paired(refusal):
    first, seed = variant(STORED, "study/a"), variant(STORED, "study/b", seed=1)
    other = variant(STORED, "study/c", data=official() | {"dev": official()["dev"] | {"fingerprint": "other"}})
    assert "of one config" in refusal("report", "study", "--compare", first.path, seed.path)
    assert "different dev sets" in refusal("report", "study", "--compare", first.path, other.path)
    assert "is neither" in refusal("report", "study", "--compare", first.path, "study")


NUMBERS = st.floats(0, 1e6, allow_subnormal=False)


@settings(max_examples=8)
@given(st.lists(st.tuples(st.one_of(NUMBERS, st.none(), st.booleans()), NUMBERS), min_size=1, max_size=12))
def test_a_chart_has_a_dot_for_each_run_of_any_swept_values(points):
    svg = charts.scatter_chart("x", "y", [charts.Series(points, 0)]).svg()
    assert svg.count(f"fill: {charts.COLOURS[0]}") == len(points)


def test_a_charts_text_stays_text():
    write(Path("chart.html"), charts.scatter_chart("$变体$", "y", [charts.Series([("<b>$x^$", 1.0)], 0)]).svg())
    assert {"$变体$", "<b>$x^$"} <= set(Page("chart.html").pieces)


@pytest.mark.slow
def test_a_thousand_runs_within_five_seconds(start):
    for number in range(1000):
        variant(STORED, f"study/{number}", lr=(number // 5 + 1) * 1e-6, seed=number % 5, score=number / 10)
        write(Path(f"study/{number}/model/model.safetensors"), "weights")
    for words, answer in {
        "report": "99.70 ± 0.16 (5, best of 200)",
        "status": "1,000 finished",
        "clean --yes": "1,000 folders",
    }.items():
        started = time.perf_counter()
        assert answer in finish(start("clue_ft", *words.split(), "study"))
        assert time.perf_counter() - started < 5


def test_a_lost_log_costs_only_its_curve(cli):
    variant(STORED, "study/whole")
    variant(STORED, "study/bare", seed=1).metrics_file.unlink()
    assert "metrics.jsonl" in cli("report", "study", "--output", "page.html").err
    assert Page("page.html").curves == 2


def test_a_matrix_of_many_labels_keeps_those_with_the_most_errors():
    run = FinishedRun(variant(STORED, "study/run"))
    labels = run.config["task.labels"] = [f"c{number}" for number in range(30)]
    answers = np.array([*range(28), 29, 28])
    run.splits["dev"].examples = 30
    Scores(np.arange(30), np.eye(30)[answers], np.array(labels)).save(run.folder.scores_file("dev"))
    examples = [TextExample(label, "", label=label) for label in labels]
    matrix = classes.confusion(Subject([run], "dev", examples, [dev_scores(run)], DataAccess()))
    assert (matrix.labels[-3:], matrix.merged) == (["c28", "c29", "…"], 11)
    assert [row[-3:] for row in matrix.counts[-3:]] == [[0, 1, 0], [1, 0, 0], [0, 0, 11]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.yaml", ""),
        ("config.yaml", "task: [\nseed: 1"),
        ("config.yaml", "- 1"),
        ("result.json", '{"format": 1}'),
    ],
)
def test_a_damaged_run_is_named(refusal, name, content):
    write(variant(STORED, "study/run").path / name, content)
    assert str(Path("study/run", name)) in refusal("report", "study")


@pytest.mark.parametrize(
    ("name", "content"), [("result.json", "{"), ("result.json", '{"format": 99}'), ("config.yaml", "task: [")]
)
def test_a_damaged_run_is_left_out_and_the_rest_are_used(cli, name, content):
    variant(STORED, "study/sound")
    write(variant(STORED, "study/damaged", seed=1).path / name, content)
    variant(STORED, "study/mistyped", seed=2, score="high")
    for words in (["report", "study"], ["submit", "study", "--unofficial"]):
        finished = cli(*words)
        assert finished.status == 0
        assert all(f"Leaving out {Path('study', run)}" in finished.err for run in ("damaged", "mistyped"))
    assert len(clue_ft.runs("study")) == 1


def test_a_run_that_differs_only_in_its_models_name_is_named(cli):
    variant(STORED, "study/first")
    variant(STORED, "study/second", model="other")
    assert (
        "but for the model's name or the test set count once: first = second."
        in cli("report", "study", "--configs").out
    )


def test_the_page_has_the_datas_names_for_the_labels(train, cli):
    names = {"100": "news_story", "101": "<b>culture"}
    rows = [
        {"sentence": f"我{row}", "label": label, "label_desc": names[label]} for row, label in enumerate([*names] * 3)
    ]
    train("tnews", f"data.dev_file={write(Path('dev.json'), lines(rows))}", "train.epochs=0")
    assert cli("report", "outputs", "--output", "page.html").status == 0
    assert all(f"{label} {name}" in Page("page.html").text for label, name in names.items())


def test_the_page_shows_the_majority_and_the_runs_warnings(cli):
    cli("report", STORED.path, "--output", "page.html")
    assert "The majority class scores 36.36" in Page("page.html").text
    assert "vary widely with the seed. format1" in Page("page.html").text


@pytest.mark.parametrize(("kind", "start"), [("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_figures_are_saved_for_a_paper(cli, kind, start):
    for lr in (1e-5, 2e-5):
        variant(STORED, f"study/{lr}", lr)
    assert cli("report", "study", "--figures", "figures", "--figure-format", kind).status == 0
    files = sorted(Path("figures").iterdir())
    names = ["dev-accuracy-by-train.lr", "dev-accuracy-by-update", "training-loss-by-update"]
    assert [file.name for file in files] == [f"ocnli-{name}.{kind}" for name in names]
    assert all(file.read_bytes().startswith(start) and b"/Type3" not in file.read_bytes() for file in files)
