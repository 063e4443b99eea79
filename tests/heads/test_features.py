import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clue_ft.backbones.registry import open_backbone
from clue_ft.config.schema import ModelConfig
from clue_ft.data.examples import BlankExample, ChoiceExample, SpanExample, TextExample
from clue_ft.heads.choice import ChoiceHead
from clue_ft.heads.classification import ClassificationHead
from clue_ft.heads.span import SpanHead
from clue_ft.heads.truncation import trim_longest
from tests.corpus import HANZI
from tests.helpers import answer_type, assemble

AWKWARD = st.text(st.sampled_from([*HANZI[:6], *"aB1 \n😀ω\u200b，한é"]), max_size=60)


@pytest.fixture(scope="module")
def backbone(checkpoint):
    @functools.cache
    def load(family="bert", to_simplified=False):
        return open_backbone(checkpoint(family), ModelConfig(family, family), to_simplified)

    return load


def shown(head, row):
    return "".join(head.tokenizer.hf_tokenizer.convert_ids_to_tokens(row.ids.tolist()))


def gold_answer(head, example):
    """The answer of a model that puts all its weight on each window's target."""
    windows = head.encode([example])
    outputs = [np.zeros((window.tokens, 2), dtype=np.float32) for window in windows]
    for window, output in zip(windows, outputs, strict=True):
        output[window.target, [0, 1]] = 10
    return answer_type("text").decode(head.scores([example], windows, outputs))[0]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=3), st.integers(0, 60))
def test_trimming_equals_removing_one_token_at_a_time(lengths, budget):
    expected = list(lengths)
    while sum(expected) > budget:
        expected[expected.index(max(expected))] -= 1
    assert sorted(map(len, trim_longest([[0] * length for length in lengths], budget))) == sorted(expected)


@given(st.tuples(*[st.integers(0, 80)] * 3), st.permutations(["_小镇_", "[他]"]), st.integers(9, 60))
def test_both_marked_spans_survive_truncation(backbone, gaps, marks, max_length):
    before, between, after = ("的" * gap for gap in gaps)
    text = before + marks[0] + between + marks[1] + after
    keep = tuple((text.index(mark), text.index(mark) + len(mark)) for mark in marks)
    head = ClassificationHead().attach(backbone(), max_length, ["0"])
    row = head.encode([TextExample(0, text, keep=keep)])[0].rows[0]
    assert len(row.ids) == min(max_length, len(text) + 2)
    assert shown(head, row).replace("的", "") == f"[CLS]{marks[0]}{marks[1]}[SEP]"
    if gaps[1] + 9 <= max_length:
        assert marks[0] + between + marks[1] in shown(head, row)


@given(st.integers(0, 300), st.integers(0, 80), st.integers(8, 140), st.integers(1, 200))
def test_windows_cover_every_token(backbone, length, question, max_length, step):
    head = SpanHead(window_step=step).attach(backbone(), max_length, [])
    windows = head.encode([SpanExample("q", "我" * question, "的" * length)])
    assert {start for window in windows for start, _ in window.offsets} == set(range(length))
    assert max(window.tokens for window in windows) <= max_length
    assert sum((length - 1, length) in window.offsets for window in windows) == min(length, 1)


def test_window_step_is_the_distance_between_starts_and_part_of_an_answer_is_no_answer(backbone):
    head = SpanHead(window_step=16).attach(backbone(), 36, [])
    first, second = head.encode([SpanExample("q", "我", "的" * 40, span=(28, 36))])
    assert (first.offsets[0][0], first.offsets[-1][0], second.offsets[0][0]) == (0, 31, 16)
    assert first.target == (0, 0)
    assert second.target == (3 + 12, 3 + 19)
    assert not head.counts
    head.encode([SpanExample("q", "我", "的" * 40, span=(2, 38))])
    assert head.counts == {"answers that fit no window": 1}


@given(AWKWARD, AWKWARD, st.sampled_from(["书学习", "车站 GPU  1902年", "书😀ω习"]))
def test_gold_logits_give_back_the_untouched_answer(backbone, before, after, answer):
    before, after = f"{before}，", f"，{after}"
    example = SpanExample("q", "我" * 40, before + answer + after, span=(len(before), len(before + answer)))
    assert gold_answer(SpanHead().attach(backbone(), 64, []), example) == answer


@pytest.mark.parametrize("family", ["xlm-r", "xlnet", "modernbert"])
def test_offsets_of_other_tokenizers(backbone, family):
    example = SpanExample("q", "我", "的😀  " * 12 + "书学习 ，的", span=(48, 51))
    assert gold_answer(SpanHead().attach(backbone(family), 48, []), example) == "书学习"


def test_span_targets_follow_padding_on_the_left(tiny, checkpoint):
    predictor, examples = assemble("task=cmrc", *tiny, f"model.path={checkpoint('xlnet')}", "data.max_length=256")
    windows = predictor.head.encode(examples)
    batch = predictor.head.collate(windows)
    assert not batch["token_mask"][:, 0].all()
    expected = [window.rows[0].ids[list(window.target)].tolist() for window in windows]
    assert batch["inputs"]["input_ids"].gather(1, batch["targets"]).tolist() == expected


def test_traditional_text_is_read_as_simplified_and_answered_as_written(backbone):
    head = SpanHead().attach(backbone(to_simplified=True), 40, [])
    example = SpanExample("q", "這個", "我們 在車站學習", span=(4, 6))
    assert shown(head, head.encode([example])[0].rows[0]) == "[CLS]这个[SEP]我们在车站学习[SEP]"
    assert gold_answer(head, example) == "車站"


def test_an_empty_context_has_an_empty_answer(backbone):
    assert gold_answer(SpanHead().attach(backbone(), 40, []), SpanExample("q", "我", " ")) == ""


def test_choice_rows(backbone):
    head = ChoiceHead().attach(backbone(), 12, [])
    (feature,) = head.encode([ChoiceExample(0, HANZI[:20], "我他", ("书", "车站"))])
    assert [shown(head, row) for row in feature.rows] == [
        "[CLS]的一是不了[SEP]我他[SEP]书[SEP]",
        "[CLS]的一是不[SEP]我他[SEP]车站[SEP]",
    ]
    assert feature.rows[0].segments.tolist() == [0] * 7 + [1] * 5


def test_blank_rows_are_centred_on_their_blank(backbone):
    head = ChoiceHead().attach(backbone(), 14, [])
    (feature,) = head.encode([BlankExample("#idiom1#", (HANZI[:20], "我他", HANZI[:20]), 1, ("车站",), 0)])
    assert shown(head, feature.rows[0]) == "[CLS]车站[SEP][MASK][MASK]我他[unused1]的一是不[SEP]"


def test_questions_have_only_their_own_options(tiny):
    predictor, examples = assemble("task=c3", *tiny)
    offered = np.isfinite(predictor(examples, "dev").logits).sum(axis=1)
    assert offered.tolist() == [len(example.options) for example in examples]
    assert set(offered) == {2, 3, 4, 5}
