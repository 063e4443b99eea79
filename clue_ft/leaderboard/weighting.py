"""An ensemble's weights, by greedy selection with replacement (Caruana et al., 2004), which suits any metric."""

from collections.abc import Sequence
from functools import cache
from math import gcd
from typing import NamedTuple

import numpy as np

from clue_ft.answers.base import AnswerType
from clue_ft.answers.metrics.base import Metric, WeightedMetric
from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Answer, Example
from clue_ft.data.folds import assign_folds
from clue_ft.utils.errors import UserError

FOLDS = 5
_ROUNDS = 12

Votes = tuple[int, ...]  # how often each member was picked


class Weighting(NamedTuple):
    weights: list[float]  # fitted on all of dev
    held_out: float  # the dev score when each fold is answered with weights that were fitted on the others
    equal: float  # the dev score with equal weights


def fit_weights(
    members: Sequence[Scores], examples: Sequence[Example], answer_type: AnswerType, metric: Metric
) -> Weighting:
    @cache
    def blend(votes: Votes) -> tuple[list[Answer], WeightedMetric]:
        voters = [member for member, count in zip(members, votes, strict=True) if count]
        answers = answer_type.decode(answer_type.ensemble(voters, [count for count in votes if count]))
        return answers, metric.weighted(answers, examples)

    def fit(counted: np.ndarray) -> Votes:
        def score(votes: Votes) -> float:
            return blend(_reduced(votes))[1](counted.astype(int))

        path = [(0,) * len(members)]
        for _ in range(_ROUNDS):
            path.append(max((_with_vote(path[-1], member) for member in range(len(members))), key=score))
        return _reduced(max([equal, *path[:0:-1]], key=score))  # of equals, the one that leans on more members

    equal, folds = (1,) * len(members), np.array(assign_folds(examples, FOLDS))
    if len(set(folds)) < 2:
        raise UserError("The dev set is too small to fit an ensemble's weights. Use --select ensemble.")
    by_fold = {fold: blend(fit(folds != fold))[0] for fold in set(folds)}
    held_out = metric([by_fold[fold][row] for row, fold in enumerate(folds)], examples)
    votes = fit(np.ones(len(examples)))
    return Weighting([count / sum(votes) for count in votes], held_out, metric(blend(equal)[0], examples))


def _with_vote(votes: Votes, member: int) -> Votes:
    return tuple(count + (index == member) for index, count in enumerate(votes))


def _reduced(votes: Votes) -> Votes:
    return tuple(count // gcd(*votes) for count in votes)
