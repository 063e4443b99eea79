"""Tagging scores as candidate mentions, which may overlap."""

import random

import numpy as np
import pytest
from scipy.special import expit

from clue_ft import Mention, Scores, TaggedExample, UserError
from clue_ft.answers.candidates import tag_probabilities
from clue_ft.answers.registry import answer_type_of
from clue_ft.answers.tags import tag_names, to_tags
from clue_ft.config import schema
from clue_ft.pipeline.reloading import _ROUNDING, scores_distance

LABELS = ["地", "机构"]
MENTIONS = answer_type_of(schema.TaskConfig(name="ner", reader="tagged", answer="mentions", labels=LABELS))
TEXT = "北京大学 在😀北京"
EXAMPLES = [TaggedExample(row, text) for row, text in enumerate([TEXT, "", " ", "京"])]


def mention(start, end, label="地"):
    return Mention(start, end, label, TEXT[start:end])


def scores_of(candidates, examples=EXAMPLES):
    return Scores.from_mentions(examples, [list(own) for own in candidates], [own.values() for own in candidates])


def one_text(candidates):
    return scores_of([candidates], EXAMPLES[:1])


def draw(seed):
    rng = random.Random(seed)
    drawn = []
    for text in (example.text for example in EXAMPLES):
        spans = [(start, end) for end in range(len(text) + 1) for start in range(end)]
        possible = [Mention(start, end, label, text[start:end]) for start, end in spans for label in LABELS]
        chosen = rng.sample(possible, rng.randint(0, len(possible)))
        drawn.append({one: float(np.float32(rng.gauss(0, 3))) for one in chosen})
    return drawn


@pytest.mark.parametrize("seed", range(5))
def test_answers_survive_saving_and_joining(seed, tmp_path):
    parts = [draw(seed), [{}] * 4, draw(seed + 100)]
    for number, part in enumerate(parts):
        scores_of(part).save(tmp_path / f"{number}.npz")
    whole = Scores.concatenate([Scores.load(tmp_path / f"{number}.npz", 4) for number in range(3)])
    expected = [own for part in parts for own in part]
    assert MENTIONS.decode(whole) == [tuple(sorted(m for m in own if own[m] > 0)) for own in expected]
    certainties = [[max(share, 1 - share) for share in expit(list(own.values()))] for own in expected]
    assert MENTIONS.confidences(whole) == pytest.approx([min(own, default=1) for own in certainties])


@pytest.mark.parametrize("weights", [None, [3, 1, 2]])
def test_an_ensemble_averages_each_mentions_probability(weights):
    members = [draw(seed) for seed in range(3)]
    mean = MENTIONS.ensemble([scores_of(member) for member in members], weights)
    for found, *votes in zip(mean.mention_logits(), *members, strict=True):
        shares = {m: [expit(own.get(m, -np.inf)) for own in votes] for m in set().union(*votes)}
        expected = {m: np.average(own, weights=weights) for m, own in shares.items()}
        assert {m: expit(logit) for m, logit in found.items()} == pytest.approx(expected, abs=1e-6)


def test_a_bio_run_votes_for_what_it_decodes():
    university, city, other = mention(0, 4, "机构"), mention(0, 2), mention(7, 9)
    tags = to_tags(TEXT, (university, other), LABELS)[0]
    codes = np.array([ord(character) for character in TEXT])
    logits = np.log(np.where(np.eye(5)[tags], 0.8, 0.05))
    bio = Scores(np.array(["0"]), logits, np.array(tag_names(LABELS)), characters=codes, lengths=np.array([len(TEXT)]))
    spans = one_text({university: 0.0, city: 30.0})
    (mean,) = MENTIONS.ensemble([bio, spans, bio], [1, 6, 1]).mention_logits()
    assert {m: expit(logit) for m, logit in mean.items()} == pytest.approx({university: 0.575, city: 0.75, other: 0.2})


@pytest.mark.parametrize("seed", range(10))
def test_a_certain_teacher_gives_the_tags_that_its_mentions_would_as_gold(seed):
    chosen = tuple(sorted(list(draw(seed)[0])[:5]))
    shares = tag_probabilities(TEXT, dict.fromkeys(chosen, 50.0), LABELS)
    assert shares == pytest.approx(np.eye(5)[to_tags(TEXT, chosen, LABELS)[0]])
    unsure = tag_probabilities(TEXT, draw(seed)[0], LABELS)
    assert unsure.min() >= 0
    assert unsure.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("mentions", "logits", "message"),
    [
        ([], [], "for each of 1 examples"),
        ([[mention(0, 2)]], [[]], "0 logits for 1 mentions"),
        ([[(0, 2, "地")]], [[1]], "expected a clue_ft.Mention"),
        ([[Mention(0, 1, "地", "北京")]], [[1]], "The end is exclusive"),
        ([[mention(2, 2)]], [[1]], "at those offsets"),
        ([[mention(0, 2)]], [[np.nan]], "is nan"),
        ([[mention(0, 2, "B-地")]], [[1]], "B-地"),
    ],
)
def test_a_heads_mistake_is_named(mentions, logits, message):
    with pytest.raises(UserError, match=message):
        MENTIONS.decode(Scores.from_mentions(EXAMPLES[:1], mentions, logits))


A, B, C = mention(0, 2), mention(0, 4), mention(7, 9)


@pytest.mark.parametrize(
    ("scored", "saved", "is_same"),
    [
        ({A: 3, B: 1}, {B: 1.00001, A: 3}, True),
        ({A: 3, B: 1e-6}, {A: 3}, True),  # the head lists what is above 0
        ({B: 1e-6}, {}, True),
        ({A: 3, B: -7.9999}, {A: 3}, True),  # or above a floor
        ({A: 3, B: 1}, {A: 3, C: 1.00001}, True),  # or its best two
        ({}, {}, True),
        ({A: 3, B: 1}, {A: 3}, False),
        ({A: 3, B: 1}, {A: 3, C: 2}, False),
        ({A: 3, B: -2}, {A: 3, B: -1}, False),
        ({A: 1, B: 1}, {A: 1, C: 1}, False),
    ],
)
def test_the_saved_model_may_differ_by_rounding_alone(scored, saved, is_same):
    assert (scores_distance(one_text(scored), one_text(saved)) <= _ROUNDING) == is_same
    assert (scores_distance(one_text(saved), one_text(scored)) <= _ROUNDING) == is_same
