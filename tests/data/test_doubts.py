"""Files that could be read in two ways, or hold no task. All their content is made up."""

import io
import string
import time
import zipfile
from pathlib import Path

import datasets
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clue_ft.config.schema import Columns, TaskConfig
from clue_ft.data.infer_task import infer_task
from clue_ft.data.io import tables
from clue_ft.data.splits import read_split
from clue_ft.utils.errors import UserError
from tests.corpus import HANZI, dumps, lines
from tests.data.test_preview import studio
from tests.data.test_tables import delimited, save

TEXTS = [HANZI[row : row + 9] for row in range(24)]


def read(content, name="a.csv", head="auto", columns=None, **keys):
    """The task that a file is found to be, and its split."""
    file = content if isinstance(content, Path) else save(Path(name), content)
    blank = TaskConfig(name="custom", reader="auto", metric="auto", **keys).with_columns(Columns(**columns or {}))
    task = infer_task(blank, [file], head)[0]
    return task, read_split(task, [file], labelled=True)


def labelled(labels, header="label"):
    return delimited([("text", header), *zip(TEXTS * 3, labels * 72, strict=False)])


def to_predict(task, content):
    return read_split(task, [save(Path("new.csv"), content)], labelled=False).examples


@pytest.mark.parametrize(
    "names",
    [
        list(string.ascii_uppercase[:12]),
        [f"{letter}." for letter in "ABCDEFGHIJ"],
        [f"选项{number}" for number in range(1, 13)],
        [f"备选{number}" for number in "一二三四五"],
        list("甲乙丙丁"),
    ],
)
def test_a_series_of_options_is_read_to_its_end(names):
    def table(count):
        return delimited([("question", *names[:count], "answer"), *((t, *HANZI[:count], HANZI[1]) for t in TEXTS)])

    task = read(table(2), columns={"options": names[:2]})[0]
    assert to_predict(task, table(len(names)))[0].options == tuple(HANZI[: len(names)])
    if len(names) > 8:
        assert read(table(len(names)))[1].examples[0].options == tuple(HANZI[: len(names)])


def test_an_option_that_only_a_late_record_has_is_read():
    records = [{"question": "问", "A": "甲", "B": "乙", "answer": "A"}] * 1500
    assert read(lines([*records, records[0] | {"C": "丙"}]), "a.jsonl")[1].examples[-1].options == ("甲", "乙", "丙")


@pytest.mark.parametrize(
    "rows",
    [
        [(TEXTS[row // 2], TEXTS[row][::-1], row % 2) for row in range(24)],
        [(TEXTS[row // 2], ["价格", "口味"][row % 2], (row + row // 2) % 2) for row in range(24)],
        [(TEXTS[row], TEXTS[row][::-1], row % 2) for row in range(24)],
    ],
)
def test_a_second_text_under_any_name_is_used_or_refused(rows):
    content = delimited([("text", "对象", "label"), *rows])
    with pytest.raises(UserError, match=r"data\.columns\.pair=对象, and otherwise data\.columns\.ignore=\[对象\]"):
        read(content)
    assert read(content, columns={"pair": "对象"})[1].examples[0].pair == rows[0][1]
    assert list(read(content, columns={"ignore": ["对象"]})[0].unused_columns) == ["对象"]


def test_a_note_on_each_row_is_no_second_text():
    content = delimited([("text", "备注", "label"), *((text, text[::-1], row % 2) for row, text in enumerate(TEXTS))])
    assert list(read(content)[0].unused_columns) == ["备注"]


def test_a_passage_and_a_pair_are_not_dropped_either():
    with pytest.raises(UserError, match=r"data\.columns\.context=短文"):
        read(delimited([("短文", "question", "A", "B", "answer"), *((t, "问", "甲", "乙", "A") for t in TEXTS)]))
    with pytest.raises(UserError, match="second texts under 'text_b'"):
        to_predict(read(labelled([0, 1]))[0], delimited([("text", "text_b"), *zip(TEXTS, TEXTS, strict=True)]))


def test_answers_that_their_contexts_lack_are_not_dropped_unasked():
    rows = [(text, "问", text[:2] if row % 2 else "没说") for row, text in enumerate(TEXTS)]
    content = delimited([("context", "question", "answer"), *rows])
    with pytest.raises(UserError, match=r"12 of 24 answers are not in their context.*head=span"):
        read(content)
    assert read(content, head="span")[1].total == 24


def test_codes_are_not_numbers():
    codes = [f"{group}.{item}" for group in (1, 2) for item in range(1, 13)]
    assert set(read(labelled(codes, "类别"))[0].labels) == set(codes)
    with pytest.raises(UserError, match=r"1\.1 and 1\.10 .* head=classification"):
        read(labelled(codes))
    assert read(labelled(codes, "score"))[0].answer == "number"
    assert read(labelled(["01.1", "01.2", "02.1"]))[0].answer == "label"


SENTENCES = [("我们明天去", "北京", "开会"), ("他住在", "上海", "附近"), ("这里离", "广州", "很远")]


def places(before="", shift=0, inclusive=False):
    return [
        (before + left + name + right, len(before + left) + shift, len(before + left + name) + shift - inclusive)
        for left, name, right in SENTENCES
    ]


def mentions(rows, has_texts=False, **keys):
    records = [{"text": text, "label": [[start, end, "地"]]} for text, start, end in rows]
    if has_texts:
        names = [name for _, name, _ in SENTENCES] * 2
        spans = ({"start": a, "end": b, "text": x, "labels": ["地"]} for (_, a, b), x in zip(rows, names, strict=False))
        records = [studio(row[0], span) for row, span in zip(rows, spans, strict=True)]
    return {example.label[0].text for example in read(dumps(records), "a.json", **keys)[1].examples}


CITIES = {"北京", "上海", "广州"}


def test_ends_are_shown_by_the_file_or_named():
    assert mentions(places()) == CITIES
    with pytest.raises(UserError, match=r"means '北', or task\.typed_as=inclusive if it means '北京'"):
        mentions(places(inclusive=True))
    assert mentions(places(inclusive=True), typed_as="inclusive") == CITIES


@pytest.mark.parametrize(
    ("before", "shift", "unit"),
    [("😀", 0, "characters"), ("😀", 1, "utf16"), ("好\r\n", -1, "characters_lf"), ("𠮷😀好\r\n", 1, "utf16_lf")],
)
def test_places_count_as_their_tool_does(before, shift, unit):
    assert mentions(places(before, shift), has_texts=True) == CITIES
    assert mentions(places() + places(before, shift)) == CITIES
    assert mentions(places(before, shift), offsets=unit, typed_as="exclusive") == CITIES
    if shift:
        with pytest.raises(UserError, match=r"task\.offsets"):
            mentions(places(before, shift), typed_as="exclusive")


def test_merged_cells_count_for_each_row_and_formula_errors_for_none():
    book = openpyxl.Workbook()
    for row in [
        ("评论汇总",),
        ("text", "label"),
        *((text, None) for text in TEXTS),
        ("查不到", "#N/A"),
        ("#REF!", "好"),
    ]:
        book.active.append(row)
    for cells, value in (("A1:B1", "评论汇总"), ("B3:B14", "好"), ("B15:B26", "差")):
        book.active.merge_cells(cells)
        book.active[cells.partition(":")[0]] = value
    book.save("a.xlsx")
    task, split = read(Path("a.xlsx"))
    assert [example.label for example in split.examples] == ["好"] * 12 + ["差"] * 12
    assert (task.labels, len(split.skipped)) == (["好", "差"], 2)


@pytest.mark.parametrize("empty", ["", " \n", "\u200b", None])
def test_an_empty_text_in_json_is_skipped(empty):
    split = read(lines({"text": text, "label": row % 2} for row, text in enumerate([*TEXTS, empty])), "a.jsonl")[1]
    assert (split.total, "line 25" in split.skipped[0]) == (24, True)


@pytest.mark.parametrize("joiner", "\x01\x02\x03\x1f")
def test_any_control_character_joins_tokens_and_tags(joiner):
    row = f"{joiner.join('去北京')}\t{joiner.join(['O', 'B-地', 'I-地'])}\n"
    task, split = read("text\tlabel\n" + row * 3, "a.tsv")
    assert (split.examples[0].text, split.examples[0].label[0].text) == ("去北京", "北京")
    assert to_predict(task, "text\n" + joiner.join("回上海"))[0].text == "回上海"


def test_tags_between_commas_are_no_labels():
    assert read('text,label\n去北京,"O,B-地,I-地"\n北京大,"B-地,I-地,O"\n')[0].labels == ["地"]


@pytest.mark.parametrize("twin", ["好\u200d评", "好\u2063评", "好\ufe0f评", "好\x7f评", "好 评", "好\u00a0评"])
def test_labels_that_look_the_same_are_one(twin):
    assert read(labelled(["好评", "差评", twin, "好评"]))[0].labels == ["好评", "差评"]


def test_case_makes_no_second_label_unless_it_may():
    assert read(labelled(["good", "bad", "Good", "good"]))[0].labels == ["bad", "good"]
    with pytest.raises(UserError, match=r"A and a.*task\.labels"):
        read(labelled(["A", "a", "b"]))
    assert read(labelled(["A", "a", "b"]), labels=["A", "a", "b"])[1].examples[1].label == "a"


@pytest.mark.parametrize("separator", ["|myz|", "##", "[SEP]", "<sep>", "|,|", "@@@", "_!_", "\x01", "__and__"])
def test_a_long_separator_is_taken_whole(separator):
    sets = [["口味", "服务"], ["环境,其他"], ["口味"], ["服务", "环境,其他", "口味"]]
    assert read(labelled([separator.join(own) for own in sets]))[0].labels == ["口味", "服务", "环境,其他"]


def test_a_label_between_two_others_is_no_separator():
    assert read(labelled(["a|bb|c", "a|bb|d", "bb", "c|a"]), head="multilabel")[0].labels == ["a", "bb", "c", "d"]
    assert len(read(labelled(["news_of_world", "news_of_sport", "other"]))[0].labels) == 3
    assert read(labelled(["体育##足球", "体育##篮球", "财经##股票"]))[0].answer == "label"


@pytest.mark.parametrize("delimiter", ["|,|", "|;|", "#!#", "|sep|"])
def test_a_long_delimiter_is_taken_whole(delimiter):
    content = f"label{delimiter}text\n" + "".join(f"{row % 2}{delimiter}{t}|{row}\n" for row, t in enumerate(TEXTS))
    task, split = read(content)
    assert split.examples[1].text == to_predict(task, content)[1].text == f"{TEXTS[1]}|1"


def zipped(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, "text,label\n")
    return data.getvalue()


def answered(name, answer):
    return lines({"text": text, name: answer(row)} for row, text in enumerate(TEXTS))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("T1\tPER 0 2\t李明\nT2\tLOC 3 5\t北京\n", "standoff"),
        (zipped("train.tsv"), "holds train.tsv"),
        (dumps({part: [{"text": "好", "label": 1}] for part in ("train", "test")}), "under train, test"),
        (b"BZh91AY&SY", "compressed"),
        ("<html><table></table></html>", "HTML"),
        (lines([{"messages": [{"role": "user", "content": "好"}]}] * 2), "chat turns under 'messages'"),
        (answered("spo", lambda row: [{"subject": "甲", "predicate": "在", "object": "乙"}]), "under 'spo'.* neither"),
        (answered("triples", lambda row: [["甲", "在", "乙"]]), "under 'triples'.* neither"),
        (answered("label", lambda row: dumps({"口味": row % 2, "服务": 1})), "neither labels.*head"),
        (answered("target", lambda row: HANZI[row : row + 40]), "need head=generate"),
        ("id,时间,label\n" + "".join(f"{n},2026年1月{n // 2}日,{n % 2}\n" for n in range(24)), "data.columns.text"),
        ("图片,label\n" + "".join(f"img_{n}.jpg,{n % 2}\n" for n in range(24)), "data.columns.text"),
    ],
    ids=range(12),
)
def test_a_file_that_holds_no_task_is_refused_for_what_it_is(content, cause):
    with pytest.raises(UserError, match=cause):
        read(content, "data")


def test_parquet_from_datasets_gives_its_names():
    classes = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["差", "好"]))
    datasets.Dataset.from_dict({"text": TEXTS, "label": [1, 0] * 11 + [1, -1]}, classes).to_parquet("a.parquet")
    task, split = read(Path("a.parquet"))
    assert (task.labels, split.examples[0].label, len(split.skipped)) == (["好", "差"], "好", 1)
    tags = datasets.Sequence(datasets.ClassLabel(names=["O", "B-地", "I-地"]))
    features = datasets.Features(tokens=datasets.Sequence(datasets.Value("string")), ner_tags=tags)
    datasets.Dataset.from_dict({"tokens": [list("去北京")], "ner_tags": [[0, 1, 2]]}, features).to_parquet("b.parquet")
    assert read(Path("b.parquet"))[1].examples[0].label[0].text == "北京"


LONG = "很好" * 2000


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ([LONG] * 200, {}),
        ([LONG] * 200, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        ([[LONG] * 200], {}),
        ([{"inner": LONG}] * 200, {}),
        (pa.nulls(40_000), {}),
    ],
    ids=range(5),
)
def test_a_small_parquet_file_cannot_unpack_past_the_limit(monkeypatch, column, options):
    monkeypatch.setattr(tables, "MAX_FILE_BYTES", 10**6)
    pq.write_table(pa.table({"text": column}), "a.parquet", **options)
    assert Path("a.parquet").stat().st_size < 10**5
    with pytest.raises(UserError, match="unpacks to more than the limit"):
        read(Path("a.parquet"))


def test_nor_can_a_workbook_or_a_wide_header(monkeypatch):
    monkeypatch.setattr(tables, "MAX_FILE_BYTES", 10**6)
    merged, far = openpyxl.Workbook(), openpyxl.Workbook()
    for row in range(1, 400):
        merged.active.append([LONG if row == 1 else None, row])
        far.active.cell(row, 16384, "远")
    merged.active.merge_cells("A1:A399")
    merged.save("merged.xlsx")
    far.save("far.xlsx")
    wide = save(Path("wide.csv"), "text,label" + ",注" * 500 + "\n" + "好,1\n" * 100)
    for file in (Path("merged.xlsx"), Path("far.xlsx"), wide):
        with pytest.raises(UserError, match="unpacks to more than the limit"):
            read(file)


def test_repeated_column_names_are_read_quickly():
    started = time.process_time()
    task = read(labelled([0, 1]).replace("label", "label" + ",注" * 3000))[0]
    assert len(task.unused_columns) == 3000
    assert time.process_time() - started < 10  # it would be minutes in quadratic time
