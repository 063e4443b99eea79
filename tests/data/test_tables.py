"""A user's own file, in each form that it gets saved in, up to the examples."""

import csv
import io
from collections import Counter
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clue_ft.config.schema import Columns, DataConfig, TaskConfig
from clue_ft.data.examples import Mention, SpanExample, TextExample
from clue_ft.data.holdout import hold_out
from clue_ft.data.infer_task import infer_task
from clue_ft.data.io.export import write_table
from clue_ft.data.io.text import Dialect
from clue_ft.data.splits import load_split, read_split
from clue_ft.utils.errors import UserError
from tests.corpus import conllu, dumps, lines, write
from tests.helpers import read

ROWS = [('他说"好"，很好; 真的', "好评"), ("第一行\n第二行\t完", "差评"), ("=1+1", "NA"), ("007", "01")]


def own(file, head="auto", **columns):
    """The task that a file is found to be, its head, and its examples."""
    blank = TaskConfig(name="custom", reader="auto", metric="auto").with_columns(Columns(**columns))
    task, head = infer_task(blank, [file], head)
    return task, head, read_split(task, [file], labelled=True).examples


def delimited(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows(rows)
    return text.getvalue()


def save(path, content):
    if isinstance(content, list):
        book = openpyxl.Workbook()
        for row in content:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
        book.save(path)
    elif isinstance(content, pd.DataFrame):
        content.to_parquet(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


TITLED = [["评论"], [], ["导出时间", "2026-01-01"], ["文本", "标签"], *ROWS[:2], ["", ""], *ROWS[2:], []]
FORMS = {
    "plain.csv": delimited([("text", "label"), *ROWS]),
    "gbk.csv": delimited([("文本", "标签"), *ROWS]).encode("gbk"),
    "semicolons.CSV": "\ufeff" + delimited([(" Text ", "LABEL"), *ROWS], ";"),
    "hint.csv": "sep=|\r\n" + delimited([("文本", "标签"), *ROWS], "|"),
    "titled.csv": delimited(TITLED),
    "pandas.csv": pd.DataFrame(ROWS, columns=["顾客的话", "类别"]).to_csv(),
    "joined.csv": "".join("\ufeff" + delimited([("标签", "内容"), row[::-1]]) for row in ROWS),
    "unicode.txt": delimited([("文本", "标签"), *ROWS], "\t").encode("utf-16"),
    "tabs.csv": delimited([("文本", "标签"), *ROWS], "\t"),
    "titled.xlsx": TITLED,
    "frame.parquet": pd.DataFrame(ROWS, columns=["text", "label"], index=[7, 5, 9, 1]),
    "lines.jsonl": lines({"文本": text, "标签": label} for text, label in ROWS),
    "array.json": dumps([{"text": text, "label": label} for text, label in ROWS]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_examples(tmp_path, name):
    task, head, examples = own(save(tmp_path / name, FORMS[name]))
    assert examples == [TextExample(row, text, label=label) for row, (text, label) in enumerate(ROWS)]
    assert (head, task.labels) == ("classification", ["01", "NA", "好评", "差评"])


def test_a_tsv_keeps_quotes_that_are_not_quoting(tmp_path):
    for texts in (['"好"的书', "差"], ['"开头', "中间", '结尾"']):
        file = write(tmp_path / "a.tsv", "label\ttext_a\n" + "".join(f"{n}\t{t}\n" for n, t in enumerate(texts)))
        assert [example.text for example in own(file)[2]] == texts


def test_stray_quotes_do_not_swallow_rows_unnoticed(tmp_path):
    rows = '文本,标签\n"开头,好\n中间,差\n5寸",好\n末尾,差\n'
    assert len(own(write(tmp_path / "a.tsv", "标题\n" + rows.replace(",", "\t")))[2]) == 4
    file = write(tmp_path / "a.csv", rows)
    with pytest.raises(UserError, match=r"line 2: a quotation mark opens a cell that runs to line 4.*data\.quotes"):
        own(file)


def test_numbered_columns_are_for_the_file_without_a_header_alone(tmp_path):
    task, _, examples = own(write(tmp_path / "a.tsv", "甲\t问题\n乙\tA\n丙\t问题\n"), text="1", label="2")
    assert len(examples) == 3
    for content in ("id,text\n7,丁\n", "评分,类别,评论\n1,好,丁\n", lines([{"id": 7, "text": "丁"}])):
        assert read_split(task, [write(tmp_path / "new.csv", content)], False).examples[0].text == "丁"


def test_a_known_tasks_other_fields_are_ignored(tmp_path):
    record = {"sentence": "好", "category": "甲", "score": 1, "label": "100", "labels": [], "text": "乙"}
    assert read("tnews", write(tmp_path / "a.json", lines([record]))).examples == [TextExample(0, "好", label="100")]


def test_a_workbooks_numbers_are_read_as_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["说明"])
    for row in (["文本", "标签"], [2008, 1.0], ["乙", 7], ["丙", True]):
        (book["data"] if "data" in book else book.create_sheet("data")).append(row)
    book["data"]["B3"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert [(e.text, e.label) for e in own(tmp_path / "a.xlsx")[2]] == [("2008", "1"), ("乙", "007"), ("丙", "TRUE")]


@pytest.mark.parametrize(
    ("content", "head", "first"),
    [
        ("句子1,句子2,标签\n甲,乙,+\n丙,丁,-\n", "classification", {"text": "甲", "pair": "乙", "label": "+"}),
        ("编号,文本,评分\na1,甲,1\na2,乙,3\na3,丙,5\n", "classification", {"id": "a1", "label": "1"}),
        ("文本,标签\n甲,1.0\n乙,1\n丙,0\n", "classification", {"label": "1"}),
        ("data,label\n甲,1\n乙,0\n", "classification", {"text": "甲"}),
        (lines([{"context": "甲乙", "question": "问", "answers": [{"text": "乙"}]}]), "span", {"span": (1, 2)}),
        ("文本;分数\n甲;3,5\n乙;1\n丙;2\n", "regression", {"label": 3.5}),
        ("text_a,text_b,score\n甲,乙,5\n丙,丁,0\n甲,丁,2\n", "regression", {"label": 5.0}),
        ("文章,问题,答案\n小镇建于1902年,何时？,1902年\n", "span", {"span": (4, 9), "answers": ("1902年",)}),
        ("题目,A,B,C,答案\n问,甲,乙,,b\n问,甲,乙,丙,C\n", "choice", {"options": ("甲", "乙"), "label": 1}),
        ("问题,选项1,选项2,选项3,答案\n问,甲,乙,丙,1\n问,甲,乙,丙,2\n", "choice", {"label": 0}),
        ("question,option0,option1,label\n问,甲,乙,1\n", "choice", {"label": 1}),
        ("question,A,B,answer\n问,1,0,0\n问,5,1,5\n", "choice", {"label": 1}),
        ("文本,标签\n在北京,O B-地 I-地\n", "tagging", {"label": (Mention(1, 3, "地", "北京"),)}),
        (
            lines([{"context": "甲乙甲", "question": "问", "answers": {"text": ["甲"], "answer_start": [2]}}]),
            "span",
            {"span": (2, 3)},
        ),
        (lines([{"passage": "文", "question": "问", "options": ["甲", "乙"], "answer": "乙"}]), "choice", {"label": 1}),
    ],
)
def test_the_kind_is_found(tmp_path, content, head, first):
    _, found, examples = own(write(tmp_path / "a.csv", content))
    assert (found, {name: getattr(examples[0], name) for name in first}) == (head, first)
    assert len(examples) == content.count("\n") - (content[0] != "{")


def test_clues_own_layouts_are_found(data_dir):
    for task, file, head in (
        ("cmrc", "cmrc2018_public/dev.json", "span"),
        ("c3", "c3_public/d-dev.json", "choice"),
        ("cluener", "cluener_public/dev.json", "tagging"),
        ("pos", "ud_gsdsimp/zh_gsdsimp-ud-dev.conllu", "tagging"),
    ):
        assert own(data_dir / file)[1:] == (head, read(task, data_dir / file).examples)


def test_a_head_or_a_column_can_be_named(tmp_path):
    file = write(tmp_path / "a.csv", "标题,正文,星级\n甲,一,1\n乙,二,5\n")
    assert own(file, "regression", text="正文", label="星级")[2][1] == TextExample(1, "二", label=5.0)
    assert own(file, text="1", pair="2", label="3")[2][1] == TextExample(1, "乙", "二", label="5")
    letters = write(tmp_path / "c.csv", "a,b,label\n甲,乙,0\n丙,丁,1\n")
    assert own(letters, text="a", pair="b")[2][0] == TextExample(0, "甲", "乙", label="0")
    bare = write(tmp_path / "b.tsv", "好\t甲\n差\t乙\n")
    assert [(e.text, e.label) for e in own(bare, text="2", label="1")[2]] == [("甲", "好"), ("乙", "差")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "甲,乙,丙\n一,二,三\n", "columns are '甲', '乙', '丙'. Set data.columns.text"),
        ("a.csv", "文本,甲\n一,二\n", "columns are '文本', '甲'. Set data.columns.label"),
        ("a.csv", "标题,正文,标签\n一,二,三\n", "under '标题' or '正文'.*data.columns.text"),
        ("a.csv", "文本,标签,标签\n一,二,三\n", "under '标签' or '标签_'"),
        ("a.csv", '文本,标签\n"一\n二",好\n三,\n', "line 4: the cell under '标签' is empty"),
        ("a.csv", "文本,标签\n一,好\n二,三,差\n", "line 3: the row has 3 cells for 2 columns"),
        ("a.csv", '文本,标签\n一,好\n"二,差\n三,好\n', "line 3: cannot tell where a cell ends"),
        ("a.csv", "文本,标签\n", "has a header and no rows"),
        ("a.csv", "\n\n", "is empty"),
        ("a.csv", "文本,标签\n一,好\n二,好\n", "only the label '好'"),
        ("a.csv", "文本,标签\n" + "".join(f"一,第{n}\n" for n in range(30)), "30 labels in 30 rows"),
        (
            "a.csv",
            "文本,分数\n" + "".join(f"一,{n}.5\n" for n in range(30)) + "二,无\n" * 6,
            "line 32: '分数' should be a num.* 6 of 36 rows are unusable",
        ),
        ("a.csv", "问题,A,B,答案\n问,甲,乙,A\n问,甲,乙,C\n", 'line 3: the answer "C" is not one of A, B'),
        ("a.csv", "问题,A,B,C,答案\n问,甲,,丙,C\n", "line 2: the cell under 'B' is empty"),
        ("a.xlsx", [["文本", "标签"], ["一", "好"], [], ["二"]], "sheet 'Sheet', row 4: the cell under '标签'"),
        ("a.xlsx", b"PK\x03\x04", "as a workbook"),
        ("a.csv", "text,label\n北,B-LOC\n京,I-LOC\n", "line 2: .* looks like a tagging"),
        (
            "a.json",
            lines([{"text": "北京", "label": [{"start": 0, "end": 1, "type": "地", "entity": "南"}]}]),
            "has '北' at",
        ),
        ("a.csv", "标签\n好\n差\n", "no obvious column for the texts"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
        ("a.parquet", "PAR1", "as Parquet"),
        ("a.bio", "北 B-地\n京\n", "line 2: the line should hold a token"),
        ("a.bio", "北 B-地\n京 地\n", 'line 2: "地" is not a tag'),
        ("a.conllu", "# text = 甲\n1\t甲\t_\n", "line 2: a CoNLL-U line has 10 cells"),
        ("a.json", lines([{"text": "在北京", "label": {"地": {"北京": [[0, 1]]}}}]), "line 1: the text has '在北'"),
        ("a.json", lines([{"text": "在北京", "label": [[1, 9, "地"]]}]), "does not lie within the text"),
        ("a.json", lines([{"tokens": ["北", "京"], "tags": ["B-地"]}]), "1 tags for 2 tokens"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        own(save(tmp_path / name, content))


def test_a_named_column_never_gives_way_to_an_obvious_one(tmp_path):
    with pytest.raises(UserError, match="has no column '正问'"):
        own(write(tmp_path / "a.csv", "文本,正文,标签\n一,二,好\n"), text="正问")


def test_half_a_pair_is_not_a_text(tmp_path):
    with pytest.raises(UserError, match="Name the right one 'sentence'"):
        read("tnews", write(tmp_path / "a.csv", "sentence1,sentence2\n甲,乙\n"), labelled=False)


MENTIONS = (Mention(0, 2, "人", "李明"), Mention(3, 5, "地", "北京"), Mention(5, 6, "地", "市"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "-DOCSTART- O\n\n李 B-人\n明 I-人\n在 O\n北 B-地\n京 I-地\n市 B-地\n\n\n"),
        ("a.tsv", "李\tB-人\r\n明\tE-人\r\n在\tO\r\n北\tB-地\r\n京\tE-地\r\n市\tS-地"),
        ("a.tsv", "word\ttag\n# id = 1\n1\t李明\tS-人\n2\t在\tO\n3\t北京\tS-地\n4\t市\tS-地\n"),
        ("a.tsv", "text\tlabel\n李明在北京市\tB-人 I-人 O B-地 I-地 B-地\n"),
        ("a.json", dumps({"data": [{"tokens": ["李明", "在", "北京", "市"], "tags": ["B-人", "O", "B-地", "B-地"]}]})),
        ("a.conll", "李明 NR B-人\n在 P O\n北京 NR I-地\n市 NN B-地\n"),
        ("a.jsonl", lines([{"tokens": ["李明", "在", "北京", "市"], "ner_tags": ["U-人", "O", "U-地", "U-地"]}])),
        ("a.jsonl", lines([{"text": "李明在北京市", "label": [[3, 5, "地"], [0, 2, "人"], [5, 6, "地"]]}])),
        ("a.jsonl", lines([{"text": "李明在北京市", "entities": [mention._asdict() for mention in MENTIONS]}])),
    ],
)
def test_every_tagging_layout_gives_the_same_mentions(tmp_path, name, content):
    (example,) = own(write(tmp_path / name, content))[2]
    assert (example.text, example.label) == ("李明在北京市", MENTIONS)


def test_spaces_in_a_tagging_keep_their_places(tmp_path):
    (example,) = own(write(tmp_path / "a.bio", "New B-地\nYork I-地\n  O\n# O\n市 B-地\n"))[2]
    assert (example.text, example.label) == (
        "New York #市",
        (Mention(0, 8, "地", "New York"), Mention(10, 11, "地", "市")),
    )
    spaced = conllu([[("New", "X"), ("York", "X")]]).replace("NewYork", "New York")
    task, _, (example,) = own(
        write(tmp_path / "a.conllu", spaced.replace("1\t", "1-2" + "\t_" * 9 + "\n1\t")), label="word"
    )
    assert example.label == (Mention(0, 3, "word", "New"), Mention(4, 8, "word", "York"))
    assert (task.heads, task.baselines) == ({"tagging": {"outside": False}}, ["dictionary", "jieba"])


def test_the_held_out_part_is_stratified_and_shares_no_text():
    labels = ["甲"] * 160 + ["乙"] * 36 + ["丙"] * 2
    examples = [TextExample(row, str(row // 2), label=label) for row, label in enumerate(labels)]
    train, dev = hold_out(examples, 0.1)
    assert Counter(example.label for example in dev) == {"甲": 16, "乙": 4}
    assert sorted(train + dev, key=lambda example: example.id) == examples
    assert not {example.text for example in train} & {example.text for example in dev}
    numbers = hold_out([TextExample(row, str(row), label=float(row)) for row in range(50)], 0.1)[1]
    assert [example.label // 10 for example in numbers] == [0, 1, 2, 3, 4]
    questions = hold_out([SpanExample(row, str(row), str(row // 3), ("1",)) for row in range(30)], 0.1)[1]
    assert (len(questions), len({example.context for example in questions})) == (3, 1)


def test_nothing_is_held_out_where_dev_is_given_or_skipped(tmp_path):
    file = write(tmp_path / "a.csv", "文本,标签\n一,好\n二,差\n")
    task = own(file)[0]
    for settings in ({"limit_dev": 0}, {"dev_file": str(file)}):
        assert load_split(task, DataConfig(train_file=str(file), **settings), "train").total == 2
    with pytest.raises(UserError, match="too few examples"):
        load_split(task, DataConfig(train_file=str(file)), "train")


@given(
    st.lists(st.text('甲a1 ,;|"\t\n\r', min_size=1).filter(str.strip), min_size=2, max_size=5), st.sampled_from(",;\t")
)
def test_any_text_survives_a_table(tmp_path_factory, texts, delimiter):
    # In a TSV, a quoted cell with tabs and line ends cannot be told from rows between two stray quotes.
    texts = [text.replace("\t", "|") if delimiter == "\t" and {"\r", "\n"} & set(text) else text for text in texts]
    rows = [("文本", "标签"), *((text, "好差"[row % 2]) for row, text in enumerate(texts))]
    file = save(tmp_path_factory.getbasetemp() / "any.csv", delimited(rows, delimiter))
    try:
        examples = own(file)[2]
    except UserError as refusal:
        assert "data.quotes=true" in str(refusal)
        task = TaskConfig(name="custom", reader="texts", labels=["好", "差"])
        examples = read_split(task, [file], labelled=True, dialect=Dialect(quotes=True)).examples
    assert [example.text for example in examples] == texts


def test_written_cells_stay_text(tmp_path):
    texts = ["=1+1", "+86 1", "@人", "-1", "007", "#N/A", "甲\x01"]
    for ending in (".xlsx", ".csv"):
        write_table(tmp_path / f"a{ending}", ["=名", "p"], [[text, 0.5] for text in texts])
    rows = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active)
    assert [(row[0].value, row[0].data_type) for row in rows[:-1]] == [(text, "s") for text in ["=名", *texts[:-1]]]
    assert rows[1][1].value == 0.5
    written = [row[0] for row in csv.reader((tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines())]
    assert written == ["'=名", "'=1+1", "'+86 1", "'@人", "-1", "007", "#N/A", "甲\x01"]
    with pytest.raises(UserError, match="characters a cell"):
        write_table(tmp_path / "a.xlsx", ["名"], [["甲" * 40_000]])


def test_a_named_encoding(cli, train, refusal, tiny):
    """Big5-HKSCS, whose Cantonese characters no detected encoding has."""
    text = "text,label\n" + "".join(f"佢哋嘅{row},{'啱錯'[row % 2]}\n" for row in range(20))
    Path("hk.csv").write_bytes(text.encode("big5hkscs"))
    Path("clean.csv").write_bytes(text.encode())
    run = train("custom", "data.train_file=hk.csv", "data.encoding=big5hkscs")
    assert run.path == train("custom", "data.train_file=clean.csv").path
    assert cli("predict", run.path, "--input=hk.csv", "--encoding=big5hkscs", "--output=out.csv").status == 0
    assert "佢哋嘅7" in Path("out.csv").read_text(encoding="utf-8-sig")
    assert "hk.csv, line 2: this is not utf-8" in refusal(
        "task=custom", *tiny, "data.train_file=hk.csv", "data.encoding=utf-8"
    )
    assert "no text encoding 'hk'" in refusal("task=custom", *tiny, "data.train_file=hk.csv", "data.encoding=hk")
