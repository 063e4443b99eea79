"""Baselines that need no model: the majority class, jieba, and a dictionary of the training set's mentions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from clue_ft.answers.base import AnswerType
from clue_ft.data.examples import WORD, Answer, Example, Mention, Mentions
from clue_ft.data.segmenter import segment

Tagger = Callable[[str], Mentions]


def majority_score(answer_type: AnswerType, examples: Sequence[Example]) -> float | None:
    """The accuracy of always giving the commonest class. None where the answers have no classes."""
    counts = Counter(answer_type.class_of(example.gold) for example in examples)
    return None if None in counts else 100 * max(counts.values()) / len(examples)


def only_answer(answers: Sequence[Answer | None]) -> Answer | None:
    return answers[0] if len(answers) > 1 and len(set(answers)) == 1 else None


def jieba_tagger(train: Sequence[Example]) -> Tagger:
    """jieba as it comes, which learns nothing from `train`."""
    return lambda text: tuple(Mention(*at, WORD, word) for at in segment(text) if (word := text[slice(*at)]).strip())


def dictionary_tagger(train: Sequence[Example]) -> Tagger:
    """From left to right, the longest piece that `train` marks anywhere, with its commonest label there."""
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for example in train:
        for mention in example.gold:
            labels[mention.text][mention.label] += 1
    lengths = sorted(set(map(len, labels)), reverse=True)

    def tag(text: str) -> Mentions:
        found, start = [], 0
        while start < len(text):
            piece = next(filter(labels.__contains__, (text[start : start + length] for length in lengths)), "")
            if piece:
                found.append(Mention(start, start + len(piece), labels[piece].most_common(1)[0][0], piece))
            start += len(piece) or 1
        return tuple(found)

    return tag


TAGGERS = {"jieba": jieba_tagger, "dictionary": dictionary_tagger}
