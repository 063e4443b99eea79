"""Every row is used or the command stops, and `predict` answers each row under its own id."""

import json
import random
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import clue_ft
from clue_ft.config.schema import TaskConfig
from clue_ft.data.account import Account
from clue_ft.data.infer_task import infer_task
from clue_ft.data.io.text import GUESSED, Dialect
from clue_ft.data.splits import read_split
from clue_ft.utils.errors import UserError
from tests.corpus import HANZI, lines, write
from tests.data.test_tables import delimited, own, save

TASK = TaskConfig(name="custom", reader="texts", fields={"text": ["text"], "label": ["label"]}, labels=["0", "1"])
AWKWARD = ['"{}', '{}15"', '"{}"', '"好"{}', '{}"{}', "{},{}", "{}\t{}", "{};{}|", "A,B", "问题", "标签,内容", "text"]
AWKWARD += ["{}\u2028{}", "{}\x85{}", "{}\x0c{}", "# {}", "[{}]", "007", "NA", "null", "{} 1", "", " "]


def awkward_texts(seed, more=()):
    """Plain texts, among which a few are awkward. The first is plain."""
    draw = random.Random(seed)
    texts = ["".join(draw.choices(HANZI, k=draw.randint(6, 14))) for _ in range(draw.randint(12, 60))]
    patterns = draw.choices([*AWKWARD, *more], k=draw.randint(0, 4)) + AWKWARD[:2] * (seed % 3 == 0)
    for row, pattern in zip(sorted(draw.sample(range(1, len(texts) - 1), len(patterns))), patterns, strict=True):
        texts[row] = pattern.format(texts[row][:4], texts[row][4:])
    return texts


def saved(form, rows):
    """`rows` start with the header. A raw table is joined by hand, with no quoting."""
    file = Path("rows." + form.removeprefix("raw_"))
    delimiter = "\t" if form.endswith("tsv") else ","
    if form.startswith("raw_"):
        return save(file, "".join(delimiter.join(row) + "\n" for row in rows))
    if form == "jsonl":
        return save(file, lines(dict(zip(rows[0], row, strict=True)) for row in rows[1:]))
    if form == "parquet":
        return save(file, pd.DataFrame(rows[1:], columns=rows[0]))
    if form == "xlsx":
        return save(file, [[cell.replace("\x0c", "") for cell in row] for row in rows])
    return save(file, delimited(rows, delimiter))


def bare(text):
    """Whether marks round a whole raw cell are quoting cannot be known, and does not matter."""
    return text.replace('"', "").replace("\x0c", "").strip()


FORMS = ["csv", "tsv", "jsonl", "parquet", "xlsx", "raw_csv", "raw_tsv"]


def seeds_for(form):
    return range(15 if form in ("xlsx", "parquet") else 100)


@pytest.mark.parametrize("form", FORMS)
def test_training_uses_or_shows_every_row_or_stops(form):
    read = 0
    for seed in seeds_for(form):
        texts = awkward_texts(seed, () if form.startswith("raw_") else ["{}\n{}", "{}\r\n\r\n{}。"])
        rows = [(text, str(row % 2)) for row, text in enumerate(texts)]
        file = saved(form, [("text", "label"), *rows])
        try:
            split = read_split(own(file)[0], [file], labelled=True)
        except UserError as refusal:
            assert f"{file}, " in str(refusal), seed
            assert form.startswith("raw_") or "empty" in str(refusal), seed
            continue
        read += 1
        assert split.total + len(split.skipped) == len(rows), seed
        given = {("".join(bare(text).split()), label) for text, label in rows}
        assert {("".join(bare(e.text).split()), e.label) for e in split.examples} <= given, seed
    assert read > len(seeds_for(form)) / 3


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("has_ids", [False, True])
def test_every_row_of_a_table_to_predict_is_read_under_its_id(form, has_ids):
    for seed in seeds_for(form):
        texts = awkward_texts(seed, () if form.startswith("raw_") else ["{}\n{}"])
        ids = [f"n{row}" if has_ids else row for row in range(len(texts))]
        rows = [("id", "text"), *zip(ids, texts, strict=True)] if has_ids else [(text,) for text in ["text", *texts]]
        try:
            examples = read_split(TASK, [saved(form, rows)], labelled=False).examples
        except UserError as refusal:
            assert form.startswith("raw_") and ", line " in str(refusal), seed
            continue
        is_valid_csv = form.startswith("raw_") and not has_ids and any("\n" in example.text for example in examples)
        if not is_valid_csv:  # one short cell of several lines, which is just what a CSV writer would make of it
            assert [(e.id, bare(e.text)) for e in examples] == list(zip(ids, map(bare, texts), strict=True)), seed


def test_every_line_of_a_text_file_is_read_under_its_number():
    for seed in range(200):
        texts = [""] * (seed % 5 == 0) + awkward_texts(seed) + [""] * (seed % 7 == 0)
        file = save(Path("lines.txt"), "".join(text + ["\n", "\r\n"][seed % 2] for text in texts))
        examples = read_split(TASK, [file], labelled=False).examples
        assert [(e.id, bare(e.text)) for e in examples] == list(enumerate(map(bare, texts))), seed


def test_a_reader_that_loses_a_row_is_caught():
    account = Account(may_skip=True)
    assert list(account.each(account.enter([1, 2, 3])[:2], str)) == ["1", "2"]
    with pytest.raises(RuntimeError, match="1 rows unaccounted"):
        account.close()


def texts_of(name, content, dialect=GUESSED):
    return [example.text for example in read_split(TASK, [save(Path(name), content)], False, dialect=dialect).examples]


@pytest.mark.parametrize("header", ["text", "id,text", "text,note"])
@pytest.mark.parametrize("distance", [1, 2, 30])
def test_the_user_settles_stray_quotes(header, distance):
    texts = [HANZI[row : row + 8] for row in range(40)]
    texts[3], texts[3 + distance] = '"真不错', '屏幕15"'
    row = header.replace("id", "{0}").replace("text", "{1}").replace("note", "无") + "\n"
    content = f"{header}\n" + "".join(row.format(*own) for own in enumerate(texts))
    with pytest.raises(UserError, match=rf"a\.csv, line 5: .* runs to line {5 + distance}.*--no-quotes"):
        texts_of("a.csv", content)
    assert texts_of("a.csv", content, Dialect(quotes=False)) == texts
    assert len(texts_of("a.csv", content, Dialect(quotes=True))) == 40 - distance


@pytest.mark.parametrize("header", ["text,店,级\n", "评论,店,级\n", ""])
@pytest.mark.parametrize("cells", ["A,B", "问题,类别"])
@pytest.mark.parametrize("place", [1, 2, 11])
def test_a_row_of_data_is_no_header(header, cells, place):
    texts = [HANZI[row : row + 12] for row in range(30)]
    rows = "".join(f"{text},{cells if row == place else '甲,乙'}\n" for row, text in enumerate(texts))
    assert texts_of("a.csv", header + rows) == texts


def test_a_first_row_that_may_be_either_is_refused():
    for name, first in (("a.txt", "问题"), ("a.csv", "body")):
        with pytest.raises(UserError, match=r"line 1: .*--no-header"):
            texts_of(name, f"{first}\n很好\n")
        assert texts_of(name, f"{first}\n很好\n", Dialect(header=False)) == [first, "很好"]
        assert texts_of(name, f"{first}\n很好\n", Dialect(header=True)) == ["很好"]


def test_swallowed_rows_are_known_by_their_labels_or_their_length():
    texts = [HANZI[row : row + 8] for row in range(40)]
    texts[3:7] = ['"好,很好', "差,很差", "行,还行", '嗯,对"']
    with pytest.raises(UserError, match="runs to line 8"):
        texts_of("a.csv", "text,label\n" + "".join(f"{text},{row % 2}\n" for row, text in enumerate(texts)))
    assert (
        texts_of("a.csv", delimited([("text", "label"), *(("好,很好\n差,很差", 1) for _ in range(9))]))[8][-1] == "差"
    )
    with pytest.raises(UserError, match="runs to line 44"):
        texts_of("a.csv", "\n".join(["text", *texts[7:], *texts[7:13], '"' + texts[0], *texts[1:3], texts[0] + '"']))


def test_a_header_below_a_title_or_in_another_order_is_no_row():
    with pytest.raises(UserError, match="line 2: 'text' may be a header"):
        texts_of("a.csv", "十二月\ntext\n很好\n")
    assert texts_of("a.csv", "十二月\ntext\n很好\n", Dialect(header=True)) == ["很好"]
    with pytest.raises(UserError, match="line 3: a second header"):
        texts_of("a.csv", "id,text\n1,很好\ntext,id\n很差,2\n")


def test_what_only_wraps_the_texts_is_no_text():
    assert texts_of("a.csv", "```csv\ntext\n很好\n```\n") == texts_of("a.json", '["很好"]') == ["很好"]
    assert texts_of("a.txt", "[[微笑]]好\r\r\n很差\r\r\n") == ["[[微笑]]好", "很差"]


def test_a_record_without_its_text_is_answered_unless_the_text_may_be_elsewhere():
    assert texts_of("a.jsonl", lines([{"id": 1, "text": "好"}, {"id": 2}, {"text": None}])) == ["好", "", ""]
    with pytest.raises(UserError, match="line 2: the field 'text' is missing"):
        texts_of("a.jsonl", lines([{"text": "好"}, {"body": "差"}]))


def test_a_row_without_an_id_never_takes_anothers():
    file = save(Path("a.csv"), "id,text\n1,甲\n,乙\n\n0,丙\n,\n,\n")
    assert [example.id for example in read_split(TASK, [file], False).examples] == [1, "row 1", 0]


def test_a_stray_delimiter_cannot_hide_in_an_empty_last_column():
    with pytest.raises(UserError, match="line 3: the row has 3 cells for 2"):
        texts_of("a.csv", "text,note\n甲,\n乙,丙,\n丁,\n戊,\n")


def test_a_last_word_is_cut_off_only_if_it_is_a_label():
    task = own(write(Path("a.txt"), "".join(f"{HANZI[row : row + 9]} {row % 2}\n" for row in range(12))))[0]
    texts = [f"{HANZI[row : row + 9]} {['谢谢', '好评'][row % 2]}" for row in range(12)]
    assert [e.text for e in read_split(task, [write(Path("b.txt"), "\n".join(texts))], False).examples] == texts


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return Path("a.xlsx")


@pytest.mark.parametrize("header", [[("text", "label")], []])
def test_a_second_sheet_is_read_or_refused(header):
    rows = [(HANZI[row : row + 9], row % 2) for row in range(12)]
    file = workbook(说明=[["内部"]], 一月=[*header, *rows[:6]], 二月=[*header, *rows[6:]])
    if not header:
        file = workbook(一月=rows[:6], 二月=rows[6:])

    def read(**dialect):
        blank = TaskConfig(name="custom", reader="auto", metric="auto")
        task = infer_task(blank, [file], "auto", Dialect(**dialect))[0]
        return [example.text for example in read_split(task, [file], True, dialect=Dialect(**dialect)).examples]

    with pytest.raises(UserError, match=r"2 sheets: '一月', '二月'.*data\.sheet"):
        read()
    assert read(sheet="all") == [text for text, _ in rows]
    assert read(sheet="二月") == read(sheet="all")[6:]
    assert read(rules=1) == read(sheet="all")[:6]


TRAINING = {
    "text,label": "{0},{1}",
    "sentence1,sentence2,score": "{0},{0},{1}.5",
    "context,question,answer": "{0},问,{0}",
    "question,A,B,answer": "{0},甲,乙,A",
    "text,tags": "{0},B-地 I-地 O",
}


@pytest.mark.parametrize("header", TRAINING)
def test_every_kind_of_run_answers_an_empty_row(train, cli, header):
    rows = [TRAINING[header].format(HANZI[row : row + 3], row % 3) for row in range(12)]
    run = train("custom", f"data.train_file={write(Path('a.csv'), chr(10).join([header, *rows]))}")
    file = write(Path("b.csv"), "\n".join([header, rows[0], "," * header.count(","), rows[1]]))
    finished = cli("predict", run.path, "--input", file)
    assert [int(json.loads(line)["id"]) for line in finished.out.splitlines()] == [0, 1, 2], finished.err
    loaded = clue_ft.load(run.path)
    assert loaded.predict(pd.read_csv(file)) == loaded.predict(file)
    if header.startswith("text"):
        given = ["的", None, float("nan"), "", " "]
        assert loaded.predict(given) == loaded.predict(pd.Series(given)) == loaded.predict(["的", "", "", "", ""])
