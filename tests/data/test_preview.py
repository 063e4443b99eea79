"""Files of the kinds that people have, through `preview`. All their content is made up."""

import csv
import io
import json
import time
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clue_ft.data.examples import TextExample
from clue_ft.data.holdout import hold_out
from clue_ft.data.splits import read_split
from clue_ft.utils.errors import UserError
from tests.corpus import HANZI, dumps, lines, write
from tests.data.test_tables import own
from tests.helpers import finish

TEXTS = [HANZI[row : row + 9 + row % 5] for row in range(20)]
CLASSES = ["问题", "建议", "表扬"] * 7
ROWS = list(zip(TEXTS, CLASSES, strict=False))
SETS = [["价格", "物流"], ["物流"], [], ["包装", "价格"], ["包装"]] * 4
FRAME = pd.DataFrame(ROWS, columns=["顾客的话", "归类"])
NAMES = ["价格", "包装", "物流"]


def each(pattern, rows=ROWS):
    return "".join(pattern.format(*row, n=number) + "\n" for number, row in enumerate(rows))


def studio(text, *results, **more):
    return {
        "data": {"body": text},
        "annotations": [{"result": [{"from_name": "q", "value": r} for r in results], **more}],
    }


@pytest.fixture
def preview(cli):
    def call(content, *words, name="a.txt"):
        finished = cli("preview", write(Path(name), content), *words, "--json")
        return json.loads(finished.out) if finished.status == 0 else finished.err

    return call


@pytest.mark.parametrize("cases", ["own_files", "more_files"])
def test_the_shared_files_have_their_expected_readings(cli, shared, cases):
    folder = shared / "cases" / cases
    for name, case in json.loads((folder / "expected.json").read_text(encoding="utf-8")).items():
        finished = cli("preview", folder / name, *case.get("args", []), "--json")
        assert finished.status == ("refuse" in case), (name, finished.err)
        assert all(word in finished.err for word in case.get("refuse", [])), name
        if "expect" in case:
            found = json.loads(finished.out)
            assert {key: found[key] for key in case["expect"]} == case["expect"], name
            assert all(word in " ".join(found["warnings"]) for word in case.get("warn", [])), name


CLASSIFICATIONS = {
    "label_first.tsv": each("{1}\t{0}"),
    "commas": each("{0},{1}"),
    "numbered.json": each("{n},{1},{0}"),
    "bars.dat": each("2026-01-{n:02} ||| {0} ||| {1}"),
    "hashes.csv": each("{1}###{0}"),
    "space_after.txt": each("{0} {1}"),
    "space_before.txt": each("{1} {0}"),
    "fasttext_last.txt": each("{0}\t__label__{1}"),
    "unknown_header.csv": FRAME.to_csv(),
    "no_names.csv": pd.DataFrame(ROWS).to_csv(),
    "empty_first_column.csv": each(",{0},{1}"),
    "columns.json": FRAME.to_json(),
    "split.json": FRAME.to_json(orient="split"),
    "values.json": FRAME.to_json(orient="values"),
    "renamed.xls": "文本\t标签\n" + each("{0}\t{1}"),
    "invisible.csv": "文本,\u200b标签\n" + each("{0},\u2060{1}\u00a0"),
    "studio.json": dumps([studio(text, {"choices": [label]}) for text, label in ROWS]),
}


@pytest.mark.parametrize("name", CLASSIFICATIONS)
def test_every_kind_of_classification_file_gives_the_same_examples(name):
    _, head, examples = own(write(Path(name), CLASSIFICATIONS[name]))
    assert (head, [(*example.texts, example.label) for example in examples]) == ("classification", ROWS)


MULTILABELS = {
    **{f"joined{n}.tsv": each("{0}\t{1}", zip(TEXTS, map(s.join, SETS), strict=True)) for n, s in enumerate(",、| ")},
    "lists.csv": pd.DataFrame({"text": TEXTS, "labels": SETS}).to_csv(),
    "arrays.csv": pd.DataFrame({"text": TEXTS, "labels": [pd.Series(own).to_numpy(str) for own in SETS]}).to_csv(),
    "flags.csv": pd.DataFrame({"句子": TEXTS} | {name: [name in own for own in SETS] for name in NAMES}).to_csv(),
    "studio.csv": pd.DataFrame(
        {"text": TEXTS, "q": [s[0] if len(s) == 1 else dumps({"choices": s}) for s in SETS]}
    ).to_csv(),
    "fasttext.txt": each(
        "{1} {0}", [(t, " ".join(f"__label__{x}" for x in s)) for t, s in zip(TEXTS, SETS, strict=True)]
    ),
    "studio.json": dumps([studio(text, {"choices": own}) for text, own in zip(TEXTS, SETS, strict=True)]),
}


@pytest.mark.parametrize("name", MULTILABELS)
def test_every_kind_of_multilabel_file_gives_the_same_examples(name):
    content = "text\tlabels\n" * name.startswith("joined") + MULTILABELS[name]
    task, head, examples = own(write(Path(name), content))
    assert (head, task.labels) == ("multilabel", NAMES)
    assert [(e.text, list(e.label)) for e in examples] == [(t, sorted(s)) for t, s in zip(TEXTS, SETS, strict=True)]


PLACES = [[0, 2, "人"], [2, 3, "v"], [3, 5, "地"]]
TAGGINGS = {
    "commas.csv": "字,tag\n" + "李,B-人\n明,I-人\n在,B-v\n北,B-地\n京,I-地\n,\n" * 2,
    "numbered.csv": "Sentence #;Word;POS;Tag\n1;李;N;B-人\n;明;N;I-人\n;在;P;B-v\n;北京;N;B-地\n2;他;R;O\n",
    "slashes.txt": "李/B-人 明/I-人 在/B-v 北京/B-地\n",
    "suffixes.txt": "李 人-B\n明 人-I\n在 v-B\n北京 地-B\n",
    "bare.txt": "李 人\n明 人\n在 v\n北 地\n京 地\n\n他 0\n是 0\n谁 人\n",
    "spacy.jsonl": lines([["李明在北京", {"entities": PLACES}]] * 2),
    "positions.txt": "李0 B-人\n明1 I-人\n在0 B-v\n北0 B-地\n京1 I-地\n",
    "pandas.csv": pd.DataFrame({"tokens": [["李明", "在", "北京"]], "tags": [["B-人", "B-v", "B-地"]]}).to_csv(),
    "tuples.csv": pd.DataFrame({"text": ["李明在北京"], "entities": [list(map(tuple, PLACES))]}).to_csv(),
    "inclusive.jsonl": lines([{"text": "李明在北京", "label": [[label, a, b - 1] for a, b, label in PLACES]}]),
    "studio.json": dumps([studio("李明在北京", *({"start": a, "end": b, "labels": [x]} for a, b, x in PLACES))]),
}


@pytest.mark.parametrize("name", TAGGINGS)
def test_every_kind_of_tagging_file_gives_the_same_mentions(preview, name):
    assert preview(TAGGINGS[name], name=name)["first"] == {"text": "李明在北京", "label": PLACES}


@pytest.mark.parametrize(
    ("labels", "kind", "other"),
    [
        (["very good", "good", "bad", "very bad"], "classification", None),
        (["体育/足球", "体育/篮球", "财经/股票", "体育"], "classification", None),
        (["科学,技术", "文学", "历史"], "classification", "multilabel"),
        (["3,5", "4", "2,5", "5", "3"], "regression", "multilabel"),
        (["1,2,3", "2", "3,1", "1"], "multilabel", None),
        (["0 1 0", "1 1 0", "0 0 1"], "multilabel", None),
        (["1.1", "1.2", "2.1"], "regression", "classification"),
    ],
)
def test_labels_with_two_readings_name_the_other_and_take_the_users_word(preview, labels, kind, other):
    content = "text\tlabel\n" + each("{0}\t{1}", zip(TEXTS, labels * 9, strict=False))
    found = preview(content)
    assert (found["kind"], [warning.rpartition("=")[2] for warning in found["warnings"]]) == (
        kind,
        [f"{other}."] * bool(other),
    )
    assert preview(content, f"head={other or 'classification'}")["kind"] == (other or "classification")


def test_other_doubts_name_the_key_that_settles_them(preview):
    ends = lines([{"text": "李明在北京。", "label": [[0, 1, "人"]]}])
    assert "means '李', or task.typed_as=inclusive if it means '李明'" in preview(ends)
    assert preview(ends, "task.typed_as=inclusive")["first"]["label"] == [[0, 2, "人"]]
    assert "Set data.columns.text" in preview(each("{0}\t{0}甲\t{0}乙\t{1}"))
    questions = "context,question,answer\n" + each("{0},问,{1}", [(t, t[:2] * (n > 0)) for n, t in enumerate(TEXTS)])
    assert "task.unanswerable=false" in preview(questions)
    assert preview(questions, "task.unanswerable=true")["first"]["answers"] == []
    assert preview(questions, "task.unanswerable=false")["skipped"] == 1
    assert preview(each("{0}\t{1}", ROWS[1:]), "data.header=true")["examples"] == 18
    assert preview("一句很长很长的话在最前面\t无\n" + each("{0}\t{n}.5"))["skipped"] == 1  # and not a header
    assert "data.columns.label=立场" in preview("target,text,立场\n" + each("{1},{0},{1}了"))["warnings"][0]
    assert preview(each("{0}~{1}"), "data.delimiter='~'")["examples"] == 20
    assert preview(each("{0} {1}"), "task.layout=words")["kind"] == "tagging"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.csv", "{0},{1}", "我,他,问题"),
        ("a.csv", "{0},{1}", "我们,"),
        ("a.csv", "{0},{n}.5", "我们,N/A"),
        ("a.jsonl", '{{"text": "{0}", "label": "{1}"}}', '{"text": "我'),
        ("a.jsonl", '{{"text": "甲，{0}", "label": [[0, 1, "{1}"]]}}', '{"text": "我", "label": [[0, 9, "问题"]]}'),
        ("a.txt", "{0}/n 的/u", "我们/r 的"),
    ],
)
def test_a_few_unusable_rows_are_shown_by_line_and_many_are_an_error(preview, name, good, bad):
    header = "text,label\n" * name.endswith("csv")
    found = preview(f"{header}{each(good)}{bad}\n{each(good)}", name=name)
    assert (found["examples"], found["skipped"]) == (40, 1)
    assert f"line {21 + bool(header)}:" in found["warnings"][-1]
    assert "6 of 46 rows are unusable" in preview(header + each(good) * 2 + f"{bad}\n" * 6, name=name)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ("{1}\t{0}", "{0}\t{n}"),
        ("{0}\t{1}", "{n}\t{0}"),
        ("{n}\t{0}\t{0}乙\t{1}", "{0}\t{0}乙"),
        ("{0}\t{0}乙\t{1}", "{n}\t{0}\t{0}乙"),
    ],
)
def test_a_file_to_predict_may_have_its_texts_in_other_places(trained, given):
    task, _, examples = own(write(Path("a.tsv"), each(trained)))
    found = read_split(task, [write(Path("b.tsv"), each(given))], labelled=False).examples
    assert [example.texts for example in found] == [example.texts for example in examples]


def test_tokens_without_tags_are_predicted_as_sentences_and_msras_o_is_outside():
    task = own(write(Path("a.txt"), "李明/nr 昨天去了/o 北京/ns 。/o\n"))[0]
    assert task.labels == ["nr", "ns"]
    found = read_split(task, [write(Path("b.txt"), "李\n明\n在\n\n他\n去\n北\n京\n")], labelled=False).examples
    assert [example.text for example in found] == ["李明在", "他去北京"]


COLUMNS = {
    "text": lambda row: TEXTS[row],
    "pair": lambda row: TEXTS[row][::-1],
    "class": lambda row: CLASSES[row],
    "flag": lambda row: row % 2,
    "serial": lambda row: 100 + row,
    "empty": lambda row: "",
    "constant": lambda row: "网页",
}


@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=2, max_size=5, unique=True),
    st.sampled_from([None, "known", "unknown"]),
    st.sampled_from(",\t;"),
    st.sets(st.tuples(st.integers(1, 19), st.integers(0, 4)), max_size=3),
)
def test_no_row_or_column_vanishes(tmp_path_factory, kinds, header, delimiter, holes):
    known = {"text": "文本", "class": "标签"} if header == "known" else {}
    names = [known.get(kind, f"col_{kind}") if header else str(at) for at, kind in enumerate(kinds, 1)]
    rows = [["" if (row, at) in holes else COLUMNS[kind](row) for at, kind in enumerate(kinds)] for row in range(20)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([names] * bool(header) + rows)
    file = write(tmp_path_factory.getbasetemp() / "any.txt", text.getvalue())
    try:
        task = own(file)[0]
    except UserError as refusal:
        has_one_reading = len({"class", "flag"} & set(kinds)) == 1 and {"text", "pair"} & set(kinds)
        has_unnamed_pair = header == "known" and {"text", "pair"} <= set(kinds)
        assert (has_unnamed_pair or not has_one_reading) and "data.columns" in str(refusal)
        return
    split = read_split(task, [file], labelled=True)
    assert split.total + len(split.skipped) == sum(any(cell != "" for cell in row) for row in rows)
    accounted = {*task.unused_columns, *(name for own in task.fields.values() for name in own)}
    assert accounted >= {name for name, kind in zip(names, kinds, strict=True) if kind != "empty"}


def test_a_far_note_in_a_workbook_is_one_more_column():
    book = openpyxl.Workbook()
    for row in [("text", "label"), *ROWS]:
        book.active.append(row)
    book.active["XFD2"] = "备注"
    book.save("a.xlsx")
    task = own(Path("a.xlsx"))[0]
    assert list(read_split(task, [Path("a.xlsx")], False, keep_records=True).records[5].value) == [
        "text",
        "label",
        "16384",
    ]


def test_an_often_repeated_text_does_not_fill_dev():
    texts = {"1": ["不错", "很棒", *["好评"] * 300], "0": [f"很差{row}" for row in range(198)]}
    dev = hold_out([TextExample(0, text, label=label) for label, own in texts.items() for text in own], 0.1)[1]
    assert len(dev) == 21


@pytest.mark.slow
def test_ten_thousand_rows_within_two_seconds_without_torch(start):
    write(Path("a.tsv"), each("{0}{n}\t{1}", ROWS * 500))
    started = time.perf_counter()
    assert "10,000" in finish(start("clue_ft", "preview", "a.tsv"))
    assert time.perf_counter() - started < 2
