import json
import shutil
import zipfile
from statistics import fmean

import pytest

from clue_ft.answers.submission import format_answers
from clue_ft.config.catalog import load_board, load_task
from clue_ft.config.schema import DataConfig
from clue_ft.data.splits import load_split
from clue_ft.leaderboard.boards import slots
from tests.corpus import lines
from tests.helpers import members


def pack(files, path="submit.zip"):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def test_splits_are_packed_one_by_one_and_reported_together(train, cli, refusal):
    runs = {split: train("fewclue/tnews", f"data.split={split}") for split in ("0", "1", "all")}
    assert [run.result()["data"]["train"]["examples"] for run in runs.values()] == [22, 8, 24]
    assert train("fewclue/tnews").path == runs["0"].path
    public = json.loads(cli("score", "fewclue/tnews", runs["1"].predictions_file("test_public")).out)
    assert public == pytest.approx(runs["1"].result()["test_public"], abs=1e-3)

    assert cli("submit", "outputs", "--board", "fewclue-multi", "--unofficial").status == 0
    expected = {f"tnewsf_predict_{s}.json": (run.path / "tnewsf_predict.json").read_bytes() for s, run in runs.items()}
    assert members() == expected
    assert "trained on data.split=all" in cli("submit", "outputs", "--board", "fewclue", "--unofficial").out
    assert json.loads(members()["tnewsf_predict.json"].splitlines()[0])["id"] == "0"

    table = cli("report", "outputs", "--board", "fewclue").out.splitlines()
    row = next(line for line in table if "test_public" in line and "split all" not in line)
    assert f"{fmean(runs[split].result()['test_public']['accuracy'] for split in '01'):.2f} ±" in row

    assert "all its runs were trained" in refusal("submit", "outputs", "--board", "zeroclue", "--unofficial")
    untrained = train("fewclue/tnews", "train.epochs=0")
    assert cli("submit", "outputs", "--board", "zeroclue", "--unofficial").status == 0
    assert members() == {"tnewsf_predict.json": (untrained.path / "tnewsf_predict.json").read_bytes()}


def test_a_report_keeps_zero_shot_and_trained_runs_apart(train, cli, refusal, pretrained):
    def rows(board):
        lines = cli("report", "outputs", "--board", board).out.splitlines()
        return [line.partition(" dev ")[0].strip() for line in lines if line.startswith("pre") and " dev " in line]

    settings = "head=prompt", f"model.path={pretrained}", "head.words=[不,是]"
    train("fewclue/eprstmt", *settings)
    assert "untrained runs only" in refusal("report", "outputs", "--board", "zeroclue")
    train("fewclue/eprstmt", *settings, "train.epochs=0")
    assert rows("fewclue") == ["pretrained", "pretrained, zero-shot"]
    assert rows("zeroclue") == ["pretrained, zero-shot"]


def test_test_public_follows_the_test_sets_limit_unless_it_has_its_own(train):
    assert set(train("fewclue/chid", "data.limit_test=0").result()["data"]) == {"train", "dev"}
    sizes = train("fewclue/chid", "data.limit_test=0", "+per_task.fewclue/chid.data.limit_test_public=4").result()[
        "data"
    ]
    assert (sizes["test_public"]["examples"], "test" in sizes) == (4, False)


def test_mistakes_about_splits_and_data(refusal, tiny, tmp_path):
    assert "Choose from: 0, 1, 2, 3, 4, all" in refusal("task=fewclue/csl", "data.split=5", *tiny)
    assert "has one training set" in refusal("task=csl", "data.split=0", *tiny)
    assert "CLUEbenchmark/FewCLUE" in refusal("task=fewclue/csl", *tiny, f"data.dir={tmp_path}")


@pytest.mark.parametrize("inside", ["", "fewclue", "fewclue/datasets", "fewclue/datasets/tnews", "fewclue.zip"])
def test_the_data_is_found_from_any_level(data_dir, tmp_path, inside):
    shutil.copytree(data_dir / "fewclue", tmp_path / "fewclue")
    shutil.copytree(data_dir / "tnews_public", tmp_path / "tnews")
    shutil.make_archive(tmp_path / "fewclue", "zip", data_dir / "fewclue")
    task = load_task("fewclue/tnews")
    found, expected = (
        load_split(task, DataConfig(dir=str(folder)), "test") for folder in (tmp_path / inside, data_dir)
    )
    assert found.examples == expected.examples


def test_check_knows_the_traps(cli):
    def problems(board, files):
        return cli("check", pack(files), "--board", board).out

    blanks = [{"id": 3000 + row, "answer": row % 7} for row in range(2000)]
    assert "No problems" in problems("fewclue", {"chidf_predict_3.json": lines(blanks)})
    assert "Rename it to chidf_predict_3.json" in problems("fewclue-multi", {"chid_predict_3.json": lines(blanks)})
    assert '"answer": ...' in problems("zeroclue", {"chidf_predict.json": lines([{"id": 0, "label": 1}])})
    for board in ("clue1.1", "fewclue-multi"):
        assert "Use --board fewclue.\n1 problem" in problems(board, {"chidf_predict.json": lines(blanks)})
    reviews = [{"id": 5 * row, "label": "Positive"} for row in range(753)]
    assert "the test file's ids" in problems("fewclue", {"eprstmt_predict.json": lines(reviews)})
    entities = [{"id": row, "label": {}} for row in range(1344)]
    for label, message in (
        ({"goverment": {}}, "Did you mean government?"),
        ({"book": {"书": [[0, 1]]}}, "last character"),
    ):
        assert message in problems(
            "cluener", {"cluener_predict.json": lines([*entities, {"id": 1344, "label": label}])}
        )


@pytest.mark.parametrize("board", ["fewclue", "zeroclue"])
def test_names_and_rows_are_those_of_the_clue_teams_example(shared, cli, board):
    example = members(shared / "data/submission_examples/fewclue_submit_examples.zip")
    ours = {}
    for name, (task, _) in slots(load_board(board)).items():
        examples = load_split(task, DataConfig(dir=str(shared / "data")), "test").examples
        theirs = json.loads(example[name].splitlines()[0])
        ours[name] = format_answers(task, [e.id for e in examples], [theirs[task.answer_key]] * len(examples))
        assert theirs in map(json.loads, ours[name].splitlines())
    assert ours.keys() == example.keys()
    assert cli("check", pack(ours), "--board", board).out.endswith("No problems found.\n")
