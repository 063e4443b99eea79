"""`task=custom`, from the command to predictions for a new file."""

import json
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pytest

import clue_ft
from clue_ft.data.examples import Mention
from clue_ft.pipeline.configure import configure
from tests.corpus import lines, write
from tests.helpers import json_lines

LEARN = ["train.epochs=20", "train.lr=1e-2", "train.eval_every=1000"]
TAILS = "这个们中来上大为和国地到"


def predicted(cli, run, file, *more):
    finished = cli("predict", run.path, "--input", file, *more)
    assert finished.status == 0, finished.err
    return [json.loads(line) for line in finished.out.splitlines()] if not more else None


def test_reviews_from_a_gbk_file_to_a_workbook(train, cli, tmp_path):
    labels = {"的的": "01", "一一": "=好", "是是": "???", "不不": "${oc.env:HOME}"}
    rows = "".join(f"{start}{tail};{label}\n" for start, label in labels.items() for tail in TAILS[:8])
    Path("评论.csv").write_bytes(f"十二月的评论\n\n文本;标签\n{rows}".encode("gbk"))
    run = train("custom", "data.train_file=评论.csv", *LEARN)
    result = run.result()
    assert (result["score"], result["data"]["dev"]["examples"], result["data"]["train"]["examples"]) == (100, 4, 28)
    assert json.loads(cli("score", "custom", run.dev_predictions).out) == {"accuracy": 100}
    assert set(clue_ft.load(run.path).dev().gold) == set(labels.values())
    Path("评论.csv").unlink()

    new = write(
        tmp_path / "new.csv", "日期,评论内容,prediction\n" + "".join(f"007,{x}地,旧\n" for x in labels) + "008,,旧\n"
    )
    rows = predicted(cli, run, new)
    assert [row["label"] for row in rows[:4]] == list(labels.values())
    assert all(row["probability"] == max(row["probabilities"].values()) for row in rows)
    assert [sum(row["probabilities"].values()) for row in rows] == pytest.approx([1] * 5, abs=1e-4)
    predicted(cli, run, new, "--output", "new.xlsx")
    header, _, second, *_ = openpyxl.load_workbook("new.xlsx").active
    assert [cell.value for cell in header[:5]] == [
        "日期",
        "评论内容",
        "prediction",
        "prediction_new",
        "probability_new",
    ]
    assert [(cell.value, cell.data_type) for cell in second[:4]] == [(x, "s") for x in ("007", "一一地", "旧", "=好")]
    assert predicted(cli, run, write(tmp_path / "new.txt", "的的,地\n一一地\n"))[1]["label"] == "=好"
    assert clue_ft.load(run.path).predict(pd.DataFrame({"text": ["的的地"]})) == ["01"]


@pytest.mark.parametrize("labels", [[0, 7], [False, True]])
def test_labels_that_were_not_text_do_not_come_back_as_text(train, cli, tmp_path, labels):
    file = write(tmp_path / "a.jsonl", lines({"text": t, "label": labels[n % 2]} for n, t in enumerate(TAILS)))
    run = train("custom", f"data.train_file={file}", f"data.test_file={file}")
    answers = [row["label"] for row in json_lines(run.path / "custom_predict.json") + predicted(cli, run, file)]
    assert {type(answer) for answer in answers + clue_ft.load(run.path).predict(["的"])} == {type(labels[0])}
    copy = write(tmp_path / "elsewhere" / "p.json", (run.path / "custom_predict.json").read_text())
    assert "accuracy" in cli("score", "custom", copy, "--gold", file).out


def test_large_numbers_are_learnt_and_come_back_on_their_scale(train, cli, tmp_path):
    rows = "".join(f"{'的' * n}{'一' * (3 - n)}{tail},{5000.5 + 1000 * n}\n" for n in range(4) for tail in TAILS[:8])
    run = train("custom", f"data.train_file={write(tmp_path / 'a.csv', '文本,标签' + chr(10) + rows)}", *LEARN)
    assert run.result()["dev"]["pearson"] > 90
    assert clue_ft.load(run.path).predict(["一一一这", "的的的这"]) == pytest.approx([5000, 8000], abs=500)
    assert cli("report", run.path, "--output", "page.html").status == 0
    assert "Largest errors" in Path("page.html").read_text(encoding="utf-8")


def test_options_come_back_by_their_letters(train, cli, tmp_path):
    rows = "".join(f"{tail},书学习,车站,A\n{tail}的,车站,书学习,B\n" for tail in TAILS)
    file = write(tmp_path / "a.csv", f"问题,A,B,答案\n{rows}")
    run = train("custom", f"data.train_file={file}", *LEARN)
    predicted(cli, run, file, "--output", "a.parquet")
    table = pd.read_parquet("a.parquet")
    assert list(table.columns[4:]) == ["prediction", "probability", "p(A)", "p(B)"]
    assert list(table.prediction) == list(table.答案)


def test_spans_and_tags_take_other_formats_than_they_learnt_from(train, cli, data_dir, tmp_path):
    spans = train("custom", f"data.train_file={data_dir / 'cmrc2018_public/train.json'}")
    (row,) = predicted(cli, spans, write(tmp_path / "q.csv", "编号,文章,问题\nq1,我们学习,他\n"))
    assert row["id"] == "q1" and row["label"] in "我们学习"
    bio = write(tmp_path / "a.bio", "".join(f"{tail} O\n车 B-地\n站 I-地\n\n" for tail in TAILS))
    tags = train("custom", f"data.train_file={bio}", *LEARN)
    assert predicted(cli, tags, write(tmp_path / "t.txt", "这车站\n"))[0]["label"] == {"地": {"车站": [[1, 2]]}}
    assert clue_ft.load(tags.path).predict("这车站") == [(Mention(1, 3, "地", "车站"),)]


def test_a_known_task_takes_tables_and_keeps_its_own_format(train, cli, data_dir, tmp_path):
    run, official = train("tnews"), data_dir / "tnews_public/test.json"
    assert set(predicted(cli, run, official)[0]) == {"id", "label"}
    assert "probabilities" in cli("predict", run.path, "--input", official, "--probabilities").out
    assert len(predicted(cli, run, write(tmp_path / "a.csv", "文本\n我们\n"))[0]["probabilities"]) == 15


def test_labels_are_sorted_with_numbers_first(tmp_path):
    file = write(tmp_path / "a.csv", "文本,标签\n我,NA\n你,10\n他,02\n她,-1\n它,A\n")
    assert configure("task=custom", f"data.train_file={file}").task.labels == ["-1", "02", "10", "A", "NA"]


def test_a_regression_has_numbers_in_dev_and_refuses_an_old_spreadsheet_name(train, cli, tmp_path):
    run = train("stsb")
    dev = clue_ft.load(run.path).dev()
    assert 100 * dev.gold.corr(dev.predicted) == pytest.approx(run.result()["score"], abs=0.1)
    assert (dev.gold.dtype, dev.predicted.dtype) == (float, float)
    file = write(tmp_path / "a.csv", "句子1,句子2\n我,你\n")
    assert "end its name with .xlsx" in cli("predict", run.path, "--input", file, "--output", "a.xls").err


def test_refusals(refusal, train, tiny, tmp_path):
    assert "set data.train_file" in refusal("task=custom", *tiny)
    file = write(tmp_path / "a.csv", "文本,标签\n" + "".join(f"{tail},{n % 2}\n" for n, tail in enumerate(TAILS)))
    dev = write(tmp_path / "b.csv", "文本,标签\n我,2\n")
    assert 'b.csv, line 2: "2" is not a label' in refusal(
        "task=custom", *tiny, f"data.train_file={file}", f"data.dev_file={dev}"
    )
    run = train("custom", f"data.train_file={file}", f"data.dev_file={dev}", "task.labels=[0,1,2,好]")
    assert run.config().task.labels == ["0", "1", "2", "好"]
    assert "has no test set" in refusal("predict", run.path)
    assert "cannot do tnews" in refusal("task=tnews", "head=regression", *tiny)
    assert "cannot do stsb" in refusal("task=stsb", "head=classification", *tiny)


def test_a_frame_a_dataset_and_records_are_one_run_that_is_named_by_its_content(finetune):
    records = [{"text": tail, "label": "好差"[row % 2]} for row, tail in enumerate(TAILS)]
    run, frame = finetune("custom", train_data=records), pd.DataFrame(records)
    dataset = datasets.Dataset.from_list(records).class_encode_column("label")
    same = [{"train_data": frame}, {"train_data": dataset}, {"data__train_file": frame}]
    assert {finetune("custom", **given).path for given in same} == {run.path}
    assert len(run.dev()) == 2
    frame.loc[0, "text"] = None
    assert finetune("custom", train_data=frame).result["data"]["train"]["repairs"]["unusable rows skipped"] == 1
    (row,) = run.predict(["我"], probabilities=True)
    assert (row["label"], row["probability"]) == (run.predict(["我"])[0], max(row["probabilities"].values()))
    assert run.predict(dataset, top_k=1)[0]["probabilities"].keys() == {run.predict(dataset)[0]}


def test_a_choice_file_to_predict_loses_no_option_and_no_passage(train, cli, refusal):
    write(Path("a.csv"), "passage,question,A,B,answer\n" + "".join(f"{tail},问,甲,乙,A\n" for tail in TAILS))
    run = train("custom", "data.train_file=a.csv")
    (row,) = predicted(cli, run, write(Path("b.csv"), "passage,question,A,B,C\n文,问,甲,乙,丙\n"))
    assert list(row["probabilities"]) == ["A", "B", "C"]
    other = write(Path("c.csv"), "短文,question,A,B\n文,问,甲,乙\n")
    assert "Name the right one 'passage'" in refusal("predict", run.path, "--input", other)


def test_predict_answers_every_line_and_overwrites_no_data(train, cli, refusal):
    file = write(Path("a.csv"), "text,label\n" + "".join(f"{tail},{row % 2}\n" for row, tail in enumerate(TAILS)))
    write(Path("in.csv"), "text\n很好")
    run = train("custom", "data.train_file=a.csv", "data.test_file=in.csv")
    assert len(predicted(cli, run, write(Path("l.txt"), "很好\n很差\n内容,很好\n不错\n"))) == 4
    assert "--no-header" in cli("predict", run.path, "--input", write(Path("l.txt"), "内容\n很好\n")).err
    assert cli("predict", run.path, "--input", "l.txt", "--no-header").out.count("\n") == 2
    predicted(cli, run, "l.txt", "--no-header", "--top-k", "1", "--output", "top.csv")
    assert list(pd.read_csv("top.csv").columns[-2:]) == ["top1", "p(top1)"]
    before = file.read_bytes()
    for command, output in [("predict", "in.csv"), ("predict", run.result_file), ("report", file), ("submit", file)]:
        assert "would overwrite" in refusal(command, run.path, "--output", output)
    assert file.read_bytes() == before
    assert "is a folder" in refusal("predict", run.path, "--output", ".")
    broken = write(Path("s.jsonl"), '{"text": "好", "note": "\\ud83d"}')
    assert "surrogate" in refusal("predict", run.path, "--input", broken, "--output", "o.csv")


def test_a_config_under_googles_name_is_pointed_out(refusal, tiny, checkpoint):
    write(Path("google/bert_config.json"), (checkpoint("bert") / "config.json").read_text(encoding="utf-8"))
    assert "bert_config.json to config.json" in refusal("task=tnews", *tiny, "model.path=./google")
