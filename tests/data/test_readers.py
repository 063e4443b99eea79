import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clue_ft.config import catalog
from clue_ft.config.schema import DataConfig
from clue_ft.data.examples import TextExample
from clue_ft.data.io import records, text
from clue_ft.data.splits import load_split
from clue_ft.utils.errors import UserError
from tests.corpus import dumps, lines, squad, write
from tests.helpers import TASKS, read

SIMPLIFIED = ["今天的天气很好，我们去公园散步。", "这家公司发布了新款手机"]
TRADITIONAL = ["今天的天氣很好，我們去公園散步。", "這家公司發表了新款手機"]


def titles(sentences):
    return [{"sentence": sentence, "label": label} for sentence, label in zip(sentences, ["100", "116"], strict=True)]


def saved(tmp_path, content):
    file = tmp_path / "train.json"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


@pytest.mark.parametrize(
    ("encoding", "sentences"),
    [
        *((name, SIMPLIFIED) for name in ("utf-8-sig", "gb18030", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        ("big5", TRADITIONAL),
        ("gb18030", TRADITIONAL),
    ],
)
def test_encodings(tmp_path, encoding, sentences):
    examples = read("tnews", saved(tmp_path, lines(titles(sentences)).encode(encoding))).examples
    assert [example.text for example in examples] == sentences


@pytest.mark.parametrize(
    "layout",
    [
        lambda rows: lines(rows).replace("\n", "\r\n"),
        lambda rows: lines(rows).replace("\n", "\r"),
        lambda rows: "\n \n" + lines(rows).replace("\n", "\n\n"),
        lambda rows: lines(rows).strip(),
        lambda rows: json.dumps(rows, indent=2),
        lambda rows: "".join(f"\ufeff{dumps(row)}\n" for row in rows),
        lambda rows: lines(row | {"label": int(row["label"])} for row in rows),
        lambda rows: lines(row | {"label": float(row["label"])} for row in rows),
        lambda rows: lines(row | {"label": f" {row['label']} "} for row in rows),
    ],
)
def test_layouts_give_the_same_examples(tmp_path, layout):
    assert read("tnews", saved(tmp_path, layout(titles(SIMPLIFIED)))).examples == [
        TextExample(0, SIMPLIFIED[0], label="100"),
        TextExample(1, SIMPLIFIED[1], label="116"),
    ]


def wsc(text="小王说他来", noun=("小王", 0), pronoun=("他", 3), label="true"):
    target = {"span1_text": noun[0], "span1_index": noun[1], "span2_text": pronoun[0], "span2_index": pronoun[1]}
    return {"text": text, "target": target, "label": label}


PAIR = {"sentence1": "甲", "sentence2": "乙"}


@pytest.mark.parametrize(
    ("task", "record", "label"),
    [
        ("wsc", wsc(label=True), "true"),
        ("wsc", wsc(label="False"), "false"),
        ("afqmc", PAIR | {"label": True}, "1"),
        ("afqmc", PAIR | {"label": 0}, "0"),
        ("ocnli", PAIR | {"label": "ENTAILMENT"}, "entailment"),
    ],
)
def test_label_spellings(tmp_path, task, record, label):
    assert read(task, saved(tmp_path, lines([record]))).examples[0].label == label


GOOD = dumps(titles(SIMPLIFIED)[0])


@pytest.mark.parametrize(
    ("task", "content", "message"),
    [
        ("tnews", f'{GOOD}\n\n{{"sentence": "甲", "label": 5}}', "line 3: 5 is not a label of tnews: use 100, 101"),
        (
            "tnews",
            f'{GOOD}\n{{"text": "甲", "label": 100}}',
            "line 2: the field 'sentence' is missing.*has text, label",
        ),
        ("tnews", f'{GOOD}\n{{"sentence": ["甲"], "label": 100}}', "line 2: 'sentence' should be text"),
        ("tnews", f'{GOOD}\n{{"sentence": NaN, "label": 100}}', "line 2: 'sentence' should be text"),
        ("tnews", f"{GOOD}\n{GOOD[:-1]}\n{GOOD}", "line 2: this is not valid JSON .the record is not closed"),
        ("tnews", f"{GOOD}\n{GOOD[:20]}", "line 2: this is not valid JSON"),
        ("tnews", f"[\n{GOOD},\n7\n]", "line 3: the record should be an object"),
        ("tnews", '{"sentence": "\\ud83d", "label": 100}', "line 1: 'sentence' holds half of a surrogate pair"),
        ("tnews", f"{GOOD}\n{GOOD}\n".encode() + b'{"sentence": "\xe4\xb8"}', "line 3: this is not utf-8"),
        ("tnews", "[" * 100_000, "line 1: the record is nested deeper"),
        ("tnews", "[" * 70 + "]" * 70, "line 1: the record is nested deeper"),
        ("tnews", dumps({"sentence": "一" * 1_000_001}), "line 1: 'sentence' is over the limit"),
        ("wsc", lines([wsc(label=1)]), "line 1: 1 is not a label"),  # the hub's 1 is "false"
        ("wsc", lines([wsc(noun=("老李", 0))]), "line 1: span1_text '老李' does not occur"),
        ("wsc", lines([wsc(pronoun=("王", 1))]), "line 1: span1 and span2 overlap"),
        (
            "cmrc",
            json.dumps(squad("甲", "乙", "FAKE_ANSWER_1", -1), indent=1),
            "line 13: FAKE_ANSWER_1 is a placeholder",
        ),
        ("cmrc", lines([squad("甲", "乙", "甲", 0)] * 2), "line 2: Q0 occurs twice"),
        (
            "c3",
            '[[["甲"],\n[{"question": "乙", "choice": ["丙"],\n"answer": "丁"}]]]',
            "line 3: the answer .丁. is not",
        ),
    ],
    ids=range(18),
)
def test_broken_files_name_file_line_and_cause(tmp_path, task, content, message):
    with pytest.raises(UserError, match=rf"train\.json, {message}"):
        read(task, saved(tmp_path, content))


def test_empty_file(tmp_path):
    with pytest.raises(UserError, match=r"train\.json is empty"):
        read("tnews", saved(tmp_path, "\n"))


@pytest.mark.parametrize(("module", "limit"), [(text, "MAX_FILE_BYTES"), (records, "MAX_RECORD_CHARACTERS")])
def test_size_limits(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 20)
    with pytest.raises(UserError, match="over the limit of 20"):
        read("tnews", saved(tmp_path, GOOD))


@given(
    st.lists(
        st.text(st.characters(codec="utf-8") | st.sampled_from('\u2028\x85\n\r"{]\ufeff')), min_size=1, max_size=4
    ),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([lines, dumps]),
)
def test_any_text_comes_back_unchanged(tmp_path_factory, sentences, encoding, layout):
    content = layout([{"sentence": sentence} for sentence in sentences]).encode(encoding)
    examples = read("tnews", saved(tmp_path_factory.getbasetemp(), content), labelled=False).examples
    assert [example.text for example in examples] == sentences


@given(st.sampled_from(["cluewsc2020", "csl", "cmrc2018", "c3", "chid"]), st.data())
def test_any_damage_is_read_or_explained(tmp_path_factory, data_dir, archive, data):
    task = catalog.load_task({"cluewsc2020": "wsc", "cmrc2018": "cmrc"}.get(archive, archive))
    content = (data_dir / f"{archive}_public" / task.test_set("1.1").file).read_bytes()
    at = data.draw(st.integers(0, len(content)))
    damage = data.draw(st.sampled_from([b"", b"null", b'"', b"[]", b"\xff", b"}", b"1"]))
    file = saved(tmp_path_factory.getbasetemp(), content[:at] + damage + content[at + data.draw(st.integers(0, 9)) :])
    try:
        assert read(task.name, file, labelled=False).examples
    except UserError as error:
        assert "train.json, line " in str(error)


def test_rows_without_agreement_are_left_out_but_never_from_test(tmp_path):
    file = saved(tmp_path, lines(PAIR | {"label": label} for label in ["neutral", "-", *["neutral"] * 3]))
    dev = read("cmnli", file)
    assert [example.id for example in dev.examples] == [0, 2, 3, 4]
    assert dev.repairs == {"rows labelled '-' left out": 1}
    assert len(read("cmnli", file, labelled=False).examples) == 5


def test_tnews_uses_the_title_alone(tmp_path):
    file = saved(tmp_path, lines([{"sentence": "标题", "keywords": "体育", "label": "103"}]))
    assert read("tnews", file).examples[0].texts == ("标题",)


def test_csl_keywords_are_visibly_apart(tmp_path):
    file = saved(tmp_path, lines([{"id": 9, "abst": "摘要", "keyword": ["甲乙", "丙"], "label": "1"}]))
    assert read("csl", file).examples == [TextExample(9, "甲乙；丙", "摘要", label="1")]


def test_wsc_marks_both_spans_in_either_order(tmp_path):
    file = saved(tmp_path, lines([wsc(), wsc("他说小王来", ("小王", 2), ("他", 0))]))
    assert [(example.text, example.keep) for example in read("wsc", file).examples] == [
        ("_小王_说[他]来", ((0, 4), (5, 8))),
        ("[他]说_小王_来", ((0, 3), (4, 8))),
    ]


def test_wrong_offset_moves_to_the_nearest_match(tmp_path):
    split = read("cmrc", saved(tmp_path, dumps(squad("小镇建于1902年，车站建于1902年底。", "何时", "1902年", 15))))
    assert split.examples[0].span == (14, 19)
    assert split.repairs == {"wrong offsets repaired": 1}


@given(st.text("甲乙 😀", max_size=20), st.text("甲乙", min_size=1, max_size=3), st.integers(-2, 30))
def test_repaired_offset_is_the_nearest_occurrence(tmp_path_factory, context, answer, start):
    file = saved(tmp_path_factory.getbasetemp(), dumps(squad(context, "问", answer, start)))
    span = read("cmrc", file).examples[0].span
    places = [place for place in range(len(context)) if context.startswith(answer, place)]
    nearest = min(places, key=lambda place: abs(place - start), default=None)
    assert span == (None if nearest is None else (nearest, nearest + len(answer)))


def test_both_cmrc_layouts_agree(tmp_path):
    flat = [{"context_text": "共4.9米", "qas": [{"query_id": "Q0", "query_text": "多长", "answers": [4.9]}]}]
    expected = read("cmrc", saved(tmp_path, dumps(squad("共4.9米", "多长", "4.9", 1))))
    assert read("cmrc", saved(tmp_path, dumps(flat))).fingerprint == expected.fingerprint


def test_blanks_need_their_answers(tmp_path):
    file = saved(tmp_path, lines([{"candidates": ["甲", "乙"], "content": ["前#idiom000001#中#idiom000002#"]}]))
    with pytest.raises(UserError, match=r"Put them in .*train_answer\.json"):
        read("chid", file)
    write(tmp_path / "train_answer.json", '{"#idiom000001#": 1,\n"#idiom000002#": 2}')
    with pytest.raises(UserError, match=r"train_answer\.json, line 2: the answer to #idiom000002# is 2"):
        read("chid", file)
    write(tmp_path / "train_answer.json", '{"#idiom000001#": 1, "#idiom000002#": 0}')
    assert [(e.id, e.pieces, e.blank, e.label) for e in read("chid", file).examples] == [
        ("#idiom000001#", ("前", "中", ""), 0, 1),
        ("#idiom000002#", ("前", "中", ""), 1, 0),
    ]


def test_a_limit_samples_whole_groups_in_file_order(data_dir):
    examples = load_split(catalog.load_task("chid"), DataConfig(dir=str(data_dir), limit_train=6), "train").examples
    assert [example.group for example in examples] == [3, 3, 3, 5, 5, 5]


@pytest.mark.parametrize("name", TASKS)
def test_real_data(shared, name):
    task, is_stand_in = catalog.load_task(name), name in ("chid", "cws", "pos")
    for version in ("1.0", "1.1"):
        test = load_split(task, DataConfig(dir=str(shared / "data"), test_version=version), "test")
        assert bool(test.unofficial) == is_stand_in
    dev = load_split(task, DataConfig(dir=str(shared / "data")), "dev")
    assert bool(dev.unofficial) == is_stand_in
    assert len(dev.left_out) == {"ocnli": 50, "cmnli": 185}.get(name, 0)
