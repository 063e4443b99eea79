"""Scores that take no understanding: the majority class, character n-grams, and the same on a part of the input."""

import operator
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from clue_ft.config import catalog
from clue_ft.data.examples import Answer, Example, TextExample
from clue_ft.data.readers.clue import KEYWORD_SEPARATOR
from clue_ft.reports.analysis.subject import Absent, Subject
from clue_ft.results.finished import DEV
from clue_ft.utils.values import group_by

Examples = Sequence[Any]
Answers = Iterator[tuple[str, Sequence[Answer]]]  # each shortcut's, by its name

_SMOOTHING = 0.3
_FEW_CLASSES = 3
_SVM_STRENGTH = 300  # C times the number of examples


def trivial_scores(subject: Subject) -> dict[str, float]:
    """Those that need no training set, or that the run has recorded."""
    examples: Examples = subject.examples
    answer_type = subject.answer_type
    scores = dict(subject.run.result.baselines) if subject.split == DEV else {}
    if answer_type.class_of(examples[0].gold) is not None:
        ((commonest, _),) = Counter(example.gold for example in examples).most_common(1)
        scores["majority"] = subject.metric([commonest] * len(examples), examples)
    if hasattr(examples[0], "options"):
        scores["longest option"] = subject.metric([_best(list(map(len, e.options))) for e in examples], examples)
    if answer_type.task.reader == "keywords":
        scores["recurring keywords"] = subject.metric(_by_recurring_keywords(examples), examples)
    return scores


def learnt_scores(subject: Subject) -> dict[str, float]:
    """Each learns from the run's own training set. In a cross-validation, so does each fold's."""
    first = subject.examples[0]
    if not (isinstance(first, TextExample) or hasattr(first, "options")):
        raise Absent("No n-gram model gives such answers.")
    if "train" not in subject.run.splits:
        raise Absent("The run had no training set for an n-gram model to learn from.")
    answers: dict[str, list[Answer]] = {}
    for fold in subject.run.parts if subject.split == DEV else subject.run.parts[:1]:
        train = subject.access.examples(fold, "train")
        start = len(next(iter(answers.values()), ()))
        scored = subject.examples[start : start + fold.size(subject.split)]
        found = _from_texts(subject, train, scored) if isinstance(first, TextExample) else _from_options(train, scored)
        for name, own in found:
            answers.setdefault(name, []).extend(own)
    return {name: subject.metric(own, subject.examples) for name, own in answers.items()}


def _from_texts(subject: Subject, train: Examples, scored: Examples) -> Answers:
    golds = [example.gold for example in train]
    parts = [
        _count_ngrams([example.texts[at] for example in train], [example.texts[at] for example in scored])
        for at in range(len(scored[0].texts))
    ]
    together = (sparse.hstack(side, format="csr") for side in zip(*parts, strict=True))
    yield "n-grams", _predict(golds, *together)
    if len(parts) > 1:
        for name, part in zip(_text_names(subject.run.task), parts, strict=True):
            yield f"{name} alone", _predict(golds, *part)


def _text_names(task: str) -> list[str]:
    named = catalog.load_task(task).text_names if task in catalog.options("task") else []
    return named or ["first text", "second text"]


def _from_options(train: Examples, scored: Examples) -> Answers:
    """Which options tend to be right, whatever was asked."""
    known, asked = _count_ngrams(*([option for e in side for option in e.options] for side in (train, scored)))
    is_right = [place == example.gold for example in train for place in range(len(example.options))]
    odds = MultinomialNB(alpha=_SMOOTHING).fit(known, is_right).predict_log_proba(asked)[:, -1]
    ends = np.cumsum([len(example.options) for example in scored])
    yield "options alone", list(map(_best, np.split(odds, ends[:-1])))


def _count_ngrams(train: Sequence[str], scored: Sequence[str]) -> tuple[Any, Any]:
    """Each distinct text is counted once, since passages and options repeat."""
    rows = {text: row for row, text in enumerate(dict.fromkeys(train))}
    vectorizer = CountVectorizer(analyzer=_ngrams, dtype=np.float32)
    counts = vectorizer.fit_transform([*rows, "."])  # so that even empty texts have a vocabulary
    return counts[[rows[text] for text in train]], vectorizer.transform(scored)


def _ngrams(text: str) -> list[str]:
    """Characters, their pairs, and how long the stretches between marks of punctuation are."""
    lengths = [len(stretch) for stretch in re.findall(r"\w+", text)] or [0]
    shape = [f"shortest {min(lengths)}", f"mean length {round(fmean(lengths))}"]
    return [*text, *map(operator.add, text, text[1:]), *shape]


def _predict(golds: list[Any], known: Any, asked: Any) -> list[Answer]:
    """A linear classifier for a label or for each of several, and ridge regression for a number."""

    def classify(classes: Sequence[Any]) -> list[Any]:
        # An SVM is the stronger, but is fitted once for each class.
        has_few = 1 < len(set(classes)) <= _FEW_CLASSES and not isinstance(golds[0], tuple)
        svm = LinearSVC(C=min(1, _SVM_STRENGTH / len(classes)), dual=True, tol=0.1, max_iter=30, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # a rough fit will do
            model = (svm if has_few else MultinomialNB(alpha=_SMOOTHING)).fit(known, classes)
        return model.predict(asked).tolist()

    if isinstance(golds[0], float):
        return make_pipeline(TfidfTransformer(), Ridge()).fit(known, golds).predict(asked).tolist()
    if not isinstance(golds[0], tuple):
        return classify(golds)
    given = {label: classify([label in gold for gold in golds]) for label in sorted(set().union(*golds))}
    return [tuple(label for label in given if given[label][row]) for row in range(asked.shape[0])]


def _by_recurring_keywords(examples: Sequence[Example]) -> list[Answer]:
    """In CSL half of an abstract's rows are true, and real keywords recur among its rows as made-up ones do not."""
    keywords = [example.texts[0].split(KEYWORD_SEPARATOR) for example in examples]
    abstracts = [example.texts[1] for example in examples]
    counts = Counter((abstract, word) for abstract, words in zip(abstracts, keywords, strict=True) for word in {*words})

    def plausibility(row: int) -> tuple[Any, ...]:
        """A row that repeats a keyword is false. No tie is left to the file's order, which follows the labels."""
        words = keywords[row]
        recurring = fmean(counts[abstracts[row], word] > 1 for word in words)
        return len(set(words)) == len(words), recurring, fmean(map(len, words)), words

    by_abstract = group_by(range(len(examples)), abstracts.__getitem__).values()
    true = {row for rows in by_abstract for row in sorted(rows, key=plausibility, reverse=True)[: len(rows) // 2]}
    return [str(int(row in true)) for row in range(len(examples))]


def _best(values: Any) -> int:
    return int(np.argmax(values))
