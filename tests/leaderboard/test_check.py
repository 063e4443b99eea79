"""`check` on hand-made zips, with no data at hand unless a test says so."""

import json
import subprocess
import sys
import zipfile

import pytest

from clue_ft.answers.submission import format_answers
from clue_ft.config.catalog import load_board, load_task
from clue_ft.config.schema import DataConfig
from clue_ft.data.splits import load_split
from tests.corpus import dumps, lines


def rows(count, labels=("0", "1"), ids=None):
    return lines({"id": key, "label": labels[row % len(labels)]} for row, key in enumerate(ids or range(count)))


def blanks(count, first=623377, answer=lambda row: row % 10):
    return dumps({f"#idiom{first + row:06}#": answer(row) for row in range(count)})


@pytest.fixture
def check(cli, tmp_path):
    def call(members, *options):
        with zipfile.ZipFile(tmp_path / "submit.zip", "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return cli("check", "submit.zip", *options)

    return call


AFQMC, WSC = rows(3861), ("true", "false")


def test_a_partial_zip_passes_with_a_note(check):
    finished = check({"afqmc_predict.json": AFQMC})
    assert finished.status == 0
    assert "partial submission, without tnews, iflytek, ocnli, wsc, csl, cmrc, chid, c3" in finished.out


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("csl_predict.json", rows(3000)),  # line numbers, though the file's own ids are shuffled
        ("afqmc_predict.json", rows(0, ids=[str(row) for row in range(3861)])),
        ("afqmc_predict.json", rows(0, ids=range(1, 3862))),
        ("afqmc_predict.json", AFQMC.replace("\n", "\r\n").strip()),
        ("afqmc_predict.json", lines([{"label": "0"}, {"label": "1"}] * 1930 + [{"label": "0"}])),
        ("c311_predict.json", rows(1625, (0, "1"))),
        ("chid11_predict.json", blanks(20000)),
    ],
    ids=range(7),
)
def test_harmless_differences(check, name, content):
    finished = check({name: content})
    assert finished.status == 0
    assert finished.out.endswith("No problems found.\n")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("ocnli_predict.json", rows(3000, ("neutral", "entailment")), "Rename it to ocnli_50k_predict.json"),
        ("AFQMC_predict.json", AFQMC, "Rename it to afqmc_predict.json"),
        ("afqmc_predict.json.txt", AFQMC, "Rename it to afqmc_predict.json"),
        ("afqmc_predict.json", AFQMC.replace('"label"', '"pred"'), 'no row has a "label"'),
        ("afqmc_predict.json", rows(0, ids=range(2, 3863)), "lacks the ids 1, and has repeated or unknown ones (3862)"),
        ("afqmc_predict.json", rows(3860), "has 3,860 rows, and the test set 3,861"),
        ("cluewsc11_predict.json", rows(290, WSC), "is for test version 1.0"),
        ("c311_predict.json", rows(3892, (0, 1)), "is for test version 1.0"),
        ("chid11_predict.json", blanks(20000, 600168), "is for test version 1.0"),
        (
            "tnews11_predict.json",
            rows(10000, ("5", "0")),
            'line 1: the answer is "5", and 9,999 more like it. That looks like a class index',
        ),
        ("ocnli_50k_predict.json", rows(3000, (0, 2)), "class index"),
        ("cluewsc11_predict.json", rows(2574, (True, False)), "Booleans score 0"),
        ("afqmc_predict.json", rows(3861, (0, 1)), "in quotes"),
        ("csl_predict.json", rows(0, ids=range(1, 3001)), "re-sorted by id"),
        ("afqmc_predict.json", rows(0, ids=sorted(range(3861), key=str)), "re-sorted by id"),
        ("afqmc_predict.json", rows(0, ids=range(3860, -1, -1)), "out of order"),
        ("afqmc_predict.json", AFQMC.replace('"label"', '"pred"', 2), 'line 1: the row has no "label" (2 rows'),
        ("afqmc_predict.json", "\ufeff" + AFQMC, "byte-order mark"),
        ("afqmc_predict.json", AFQMC.encode("utf-16"), "is not UTF-8"),
        ("afqmc_predict.json", AFQMC + "\n", "blank lines"),
        ("afqmc_predict.json", dumps([json.loads(line) for line in AFQMC.splitlines()]), "is a JSON array"),
        ("afqmc_predict.json", AFQMC[:-5], "line 3861: this is not valid JSON"),
        ("c311_predict.json", dumps([0, 1] * 10), "one JSON object a line"),
        ("cmrc2018_predict.json", rows(2000), "one JSON object from ids to answers"),
        ("cmrc2018_predict.json", dumps({"DEV_0_QUERY_0": "甲"}), "missing or unknown keys"),
        ("chid11_predict.json", blanks(20000).replace("#", ""), "not tags"),
        ("chid11_predict.json", blanks(20000).replace('"#idiom623387#": 0, ', ""), "lacks 1 keys"),
        ("chid11_predict.json", blanks(20000).replace("{", '{"#idiom623387#": 0, '), "repeats the keys #idiom623387#"),
        ("chid11_predict.json", blanks(20000, answer=lambda row: "一心一意"), "index as a number, from 0 to 9"),
    ],
    ids=range(29),
)
def test_each_fault_is_named_once_with_its_cure(check, name, content, message):
    finished = check({name: content})
    assert finished.status == 1
    assert message in finished.out
    assert finished.out.endswith("1 problem found.\n")


def test_all_problems_are_listed_together(check):
    members = {"out/afqmc_predict.json": rows(5), "__MACOSX/out/._afqmc_predict.json": "", "tnews10_predict.json": ""}
    out = check(members | {"ocnli_50k_predcit.json": ""}).out
    for message in (
        "enclosing folder (out/)",
        "__MACOSX",
        "has 5 rows",
        "test version 1.0",
        "mean ocnli_50k_predict.json?",
    ):
        assert message in out


def test_the_older_board(check):
    members = {"cluewsc10_predict.json": rows(290, WSC), "cmnli_predict.json": rows(13880, ("neutral", "entailment"))}
    assert check(members, "--board", "clue1.0").status == 0
    assert check(members).status == 1


def test_local_data_names_keys_and_options(check, data_dir):
    answers = {f"test_{row}": "甲" for row in (0, 1, 2, 3, 4, 5, 9)}
    out = check(
        {"cmrc2018_predict.json": dumps(answers), "c311_predict.json": rows(5, (2,))}, "--data-dir", data_dir
    ).out
    for message in (
        "lacks 1 keys (test_6)",
        "1 unknown keys (test_9)",
        "an option that the question lacks, in rows 1, 5",
    ):
        assert message in out


def test_an_empty_zip_and_no_zip(check, refusal, tmp_path):
    assert check({}).status == 1
    (tmp_path / "submit.zip").write_text("rar")
    assert "as a zip: File is not a zip file. Make it with `zip" in refusal("check", "submit.zip")
    assert "No such file" in refusal("check", "absent.zip")


@pytest.mark.parametrize(
    "content", ['{"id": 0, "label": "0"}\n' * 300_000, "[" + "0," * 900_000 + "0]", " " * 2**26], ids="abc"
)
def test_a_file_far_beyond_the_test_sets_size_is_refused_unparsed(check, monkeypatch, content):
    monkeypatch.setattr("clue_ft.leaderboard.check.decode", None)
    assert "afqmc_predict.json is far too large" in check({"afqmc_predict.json": content}).out


def test_check_imports_nothing_heavy(check):
    check({"afqmc_predict.json": AFQMC})
    program = "import sys, clue_ft.cli as c; c.main(['check', 'submit.zip']); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "clue_ft.leaderboard.check" in words
    assert not {"torch", "transformers", "scipy", "pandas", "hydra"} & set(words)


@pytest.mark.parametrize("with_data", [True, False])
def test_a_full_zip_for_the_real_data(check, shared, with_data):
    members = {}
    for task in map(load_task, load_board("clue1.1").tasks):
        examples = load_split(task, DataConfig(dir=str(shared / "data")), "test").examples
        choices = task.labels or (["甲", "乙"] if task.answer == "text" else [0, 1])
        answers = [choices[row % 2] for row in range(len(examples))]
        members[task.test_set("1.1").submission] = format_answers(task, [e.id for e in examples], answers)
    finished = check(members, *(["--data-dir", shared / "data"] if with_data else []))
    assert finished.status == 0
    assert [line.split()[1] for line in finished.out.splitlines() if line.startswith("unofficial")] == [
        "chid11_predict.json:"
    ]


def test_clues_own_zip_from_2020_is_stale(cli, shared):
    out = cli("check", shared / "data/submission_examples/nlpcc2020_baseline.zip").out
    assert "cluewsc2020_predict.json is a stale or wrong name" in out
    assert "cmrc2018_predict.json: 2,000 answers" in out
