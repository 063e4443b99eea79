"""Rows, columns and labels that were once misread without an error. All their content is made up."""

import json
import random
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from clue_ft.data.io.text import Dialect
from clue_ft.data.splits import read_split
from clue_ft.utils.errors import UserError
from tests.corpus import HANZI, lines
from tests.data.test_doubts import read
from tests.data.test_tables import delimited, save

TEXTS = [HANZI[row : row + 9] for row in range(60)]
ROWS = [(text, ["好评", "差评"][row % 2]) for row, text in enumerate(TEXTS)]
SETS = [["卫生"], ["服务"], ["卫生", "服务"], ["价格"], ["服务", "价格"]] * 12


def table(rows, header=("评论", "标签")):
    return delimited([header, *rows])


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(list(row))
    book.save("new.xlsx")
    return Path("new.xlsx")


def predicted(file, **dialect):
    examples = read_split(read(table(ROWS))[0], [file], labelled=False, dialect=Dialect(**dialect)).examples
    return [(example.id, example.text) for example in examples]


def test_no_sheet_to_predict_is_passed_over_unasked():
    file = workbook([("id", "评论"), (7, TEXTS[0])], [(text,) for text in TEXTS])
    with pytest.raises(UserError, match="--sheet"):
        predicted(file)
    assert predicted(file, sheet="Sheet") == [(7, TEXTS[0])]


@pytest.mark.parametrize("above", [1, 2])
def test_rows_above_the_header_of_a_file_to_predict_need_the_users_word(above):
    file = workbook([*((text,) for text in TEXTS[:above]), ("id", "评论"), (7, TEXTS[9])])
    with pytest.raises(UserError, match=r"row 1: .*--header"):
        predicted(file)
    assert predicted(file, header=True) == [(7, TEXTS[9])]


@pytest.mark.parametrize("name", [None, "id", "单号"])
@pytest.mark.parametrize("index", [pd.RangeIndex(101, 107, 2), pd.Index([2, 0, 1]), pd.RangeIndex(3)])
def test_the_index_of_a_dataframe_gives_the_ids(index, name):
    frame = pd.DataFrame({"评论": TEXTS[:3]}, index=index.rename(name))
    frame.to_parquet("a.parquet")
    frame.to_json("columns.json")
    frame.to_json("split.json", orient="split")
    frame.rename_axis(None).to_csv("saved.csv")
    for file in ("a.parquet", "columns.json", "split.json", "saved.csv"):
        assert predicted(Path(file)) == list(frame["评论"].items()), file


def test_predictions_under_a_shuffled_index_can_be_scored(cli):
    frame = pd.DataFrame(ROWS, columns=["评论", "标签"]).sample(frac=1, random_state=0)
    frame.to_parquet("gold.parquet")
    save(Path("answers.json"), lines([{"id": key, "label": label} for key, label in frame["标签"].items()]))
    assert json.loads(cli("score", "custom", "answers.json", "--gold", "gold.parquet").out)["accuracy"] == 100


@pytest.mark.parametrize("header", [("评论", None, "评论"), ("评论", "评论"), ("评论", "评论.1")])
def test_tables_side_by_side_are_refused(header):
    file = workbook([header, *([text if name else None for name in header] for text in TEXTS)])
    with pytest.raises(UserError, match="two columns named '评论'"):
        predicted(file)


def test_naming_the_columns_does_not_lose_the_second_table():
    both = table([(*one, *other) for one, other in zip(ROWS, ROWS[::-1], strict=True)], ("评论", "标签") * 2)
    with pytest.raises(UserError, match=r"data\.columns\.ignore=\[评论_\]"):
        read(both, columns={"text": "评论", "label": "标签"})
    assert len(read(both, columns={"text": "评论", "label": "标签", "ignore": ["评论_"]})[1].examples) == len(ROWS)


@pytest.mark.parametrize("mark", ["\n", "\r\n", "┋", "、"])
def test_labels_on_lines_or_between_bars_are_several(mark):
    examples = read(table(zip(TEXTS, map(mark.join, SETS), strict=True)))[1].examples
    assert [example.label for example in examples] == [tuple(sorted(labels)) for labels in SETS]


@pytest.mark.parametrize("mark", ["；", " ", "\u3000", "·", "→", "-", "_", "\\", "／", " & "])
def test_joined_labels_never_become_one_label(mark):
    few = ["、".join(labels) for labels in SETS]
    few[random.Random(mark).randrange(len(few))] = f"价格{mark}卫生"
    for cells in (few, [mark.join(labels) for labels in SETS]):
        try:
            assert sorted(read(table(zip(TEXTS, cells, strict=True)))[0].labels) == ["价格", "卫生", "服务"]
        except UserError as error:
            assert "task.separator" in str(error)


def test_a_class_may_be_named_after_two_others_if_the_user_says_so():
    content = table(zip(TEXTS, map("·".join, SETS), strict=True))
    assert len(read(content, head="classification")[0].labels) == 5


@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize(("name", "at"), [("合计", 60), ("小计：", 30), ("Grand Total", 0), ("本月一共", 60)])
def test_a_row_of_totals_is_refused(name, at, is_whole):
    draw = random.Random(name)
    rows = [(text, draw.randint(1, 5) if is_whole else draw.randint(10, 50) / 8) for text in TEXTS]
    assert len(read(table(rows))[1].examples) == len(rows)
    rows.insert(at, (name, sum(number for _, number in rows[: at or None])))
    with pytest.raises(UserError, match=rf"line {at + 2}: .* looks like a total"):
        read(table(rows))


@pytest.mark.parametrize(("form", "header"), [("{}0%", "标签"), ("¥{}", "标签"), ("{}.5星", "标签"), ("{}分", "得分")])
def test_numbers_with_a_unit_are_classes_only_if_the_user_says_so(form, header):
    content = table([(text, form.format(row % 5)) for row, text in enumerate(TEXTS)], ("评论", header))
    with pytest.raises(UserError, match="head=classification"):
        read(content)
    assert len(read(content, head="classification")[0].labels) == 5


@pytest.mark.parametrize("every", [3, 15])
@pytest.mark.parametrize("filler", ["", "无", "此用户没有填写评价", "0"])
def test_a_column_with_a_few_sentences_is_not_dropped(filler, every):
    rows = [(text, filler if row % every else text[::-1], label) for row, (text, label) in enumerate(ROWS)]
    content = table(rows, ("评论", "追评", "标签"))
    with pytest.raises(UserError, match=r"data\.columns\.ignore=\[追评\]"):
        read(content)
    assert "追评" in read(content, columns={"ignore": ["追评"]})[0].unused_columns


@pytest.mark.parametrize(
    "strays",
    [[("差评", TEXTS[0])], [("差评", "太吵")], [("差评", TEXTS[0])] * 4, [(TEXTS[1], "差评张三说房间里有蟑螂")]],
)
def test_a_text_does_not_become_a_label(strays):
    content = table([*ROWS, *strays])
    with pytest.raises(UserError, match=r"line 62: .*task\.labels"):
        read(content)
    assert len(read(content, labels=["好评", "差评", strays[0][1]])[1].examples) == len(ROWS) + len(strays)


def test_a_text_that_is_a_labels_name_and_a_rare_class_are_read():
    assert read(table([*ROWS, ("好评", "好评"), (TEXTS[0][::-1], "中评")]))[0].labels == ["中评", "好评", "差评"]


@pytest.mark.parametrize("annotation", [{"label": "好评"}, {"spans": [{"start": 0, "end": 2, "label": "LOC"}]}])
def test_prodigys_exports_are_refused_also_as_dev(annotation):
    records = [{"text": text, **annotation, "answer": ["accept", "reject"][at % 2]} for at, text in enumerate(TEXTS)]
    with pytest.raises(UserError, match=r"Prodigy.*task\.reader\._target_"):
        read(lines(records), "a.jsonl")
    assert read(lines(records), "a.jsonl", columns={"label": "answer"})[0].labels == ["accept", "reject"]
    with pytest.raises(UserError, match="Prodigy"):
        read_split(read(table(ROWS))[0], [save(Path("dev.json"), json.dumps(records))], labelled=True)
