"""Telling a model that has learnt something from one that gives the same answer to everything, or looks it up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from clue_ft.data.examples import WORD, Answer, Example, Mention, Mentions, TaggedExample, gold, has_class
from clue_ft.data.segmenter import segment

Tagger = Callable[[str], Mentions]


def majority_score(examples: Sequence[Example]) -> float | None:
    """The accuracy of always giving the commonest label or option. Other tasks have no such answer."""
    labels = Counter(gold(example) for example in examples if has_class(example))
    return 100 * max(labels.values()) / len(examples) if labels else None


def only_answer(answers: Sequence[Answer | None]) -> Answer | None:
    return answers[0] if len(answers) > 1 and len(set(answers)) == 1 else None


def jieba_tagger(train: Sequence[TaggedExample]) -> Tagger:
    """jieba as it comes, which learns nothing from `train`."""
    return lambda text: tuple(Mention(*at, WORD, word) for at in segment(text) if (word := text[slice(*at)]).strip())


def dictionary_tagger(train: Sequence[TaggedExample]) -> Tagger:
    """From left to right, the longest piece that `train` marks anywhere, with its commonest label there."""
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for example in train:
        for mention in example.label or ():
            labels[mention.text][mention.label] += 1
    lengths = sorted(set(map(len, labels)), reverse=True)

    def tag(text: str) -> Mentions:
        found, start = [], 0
        while start < len(text):
            piece = next((own for length in lengths if (own := text[start : start + length]) in labels), "")
            if piece:
                found.append(Mention(start, start + len(piece), labels[piece].most_common(1)[0][0], piece))
            start += len(piece) or 1
        return tuple(found)

    return tag


TAGGERS = {"jieba": jieba_tagger, "dictionary": dictionary_tagger}
