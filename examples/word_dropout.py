"""Data augmentation: drop whole words at random, as jieba segments them.

clue-ft task=tnews methods.augment._target_=examples.word_dropout.WordDropout methods.augment.rate=0.1
"""

from dataclasses import dataclass

import jieba
from numpy.random import RandomState

from clue_ft import Method, TextExample


@dataclass
class WordDropout(Method):
    rate: float = 0.1

    def transform(self, examples: list[TextExample], random: RandomState) -> list[TextExample]:
        # An example with `keep`, as in WSC, has offsets into its text, which dropping words would spoil.
        return [e if e.keep else e._replace(text=self.shorten(e.text, random)) for e in examples]

    def shorten(self, text: str, random: RandomState) -> str:
        return "".join(word for word in jieba.cut(text) if random.rand() >= self.rate) or text
