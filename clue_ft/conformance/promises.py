"""The promises that a head or a method must keep, each as a comparison between runs."""

import math

from clue_ft.conformance.bench import Bench, Outcome, WithoutDropout
from clue_ft.conformance.made_up import random_examples
from clue_ft.data.examples import Example
from clue_ft.pipeline.reloading import scores_distance
from clue_ft.training.precision import device_type
from clue_ft.utils.errors import UserError

KEPT = "kept"
_RANDOM = "kept in prediction; not checked in training, where it draws random numbers"
_WHOLE = 10**6  # tokens, or examples: more than any batch here has


class BrokenPromise(UserError, AssertionError):
    pass


def check_promises(bench: Bench, predicts: bool, declares_coupling: bool) -> dict[str, str]:
    """Return what became of each promise, or raise for the first that is broken."""
    _check_saving_and_resuming(bench)
    if predicts:
        _check_predictions(bench)
    WithoutDropout.saw_draws = False
    whole = bench.without_dropout(max_tokens=_WHOLE)
    cut = bench.without_dropout(max_tokens=1)
    if WithoutDropout.saw_draws:
        return {"saving": KEPT, "resuming": KEPT, "padding": _RANDOM, "micro-batches": _RANDOM}
    if not _agree(whole, bench.without_dropout(max_tokens=_WHOLE, unpad=False)):
        raise _padding("the loss differs with train.unpad")
    if not _agree(whole, cut):
        raise BrokenPromise(
            "micro-batches: the result differs with train.max_tokens. The loss must be a sum over the features, "
            "and a hook that runs for each micro-batch must not count them. If the loss compares examples with each "
            "other, declare couples_examples=True."
        )
    if not declares_coupling and _depends_on_the_cut(bench, bench.train[-4:]):
        _check_coupling_is_meant(bench)
    return dict.fromkeys(("saving", "resuming", "padding", "micro-batches"), KEPT)


def _check_saving_and_resuming(bench: Bench) -> None:
    """Every run checks the model that it saves. This one is killed within its first epoch, and within its second."""
    unbroken = bench.with_dropout()
    resumed = bench.with_dropout(killed_at=(3, 5))
    is_exact = device_type() == "cpu"
    if _agree(unbroken, resumed) and (unbroken.weights == resumed.weights or not is_exact):
        return
    if is_exact and bench.with_dropout().losses != unbroken.losses:
        raise BrokenPromise(
            "resuming: two runs with one seed differ. Keep no state in a global variable, and draw random numbers "
            "from the `random` that a hook is given, or from the global generators within a pass."
        )
    raise BrokenPromise(
        "resuming: a run that was killed and resumed ends differently from an unbroken one. A method must return "
        "all that it remembers from state_dict, and a head must keep it in a buffer."
    )


def _check_predictions(bench: Bench) -> None:
    alone = bench.without_dropout(epochs=0, max_tokens=1)
    if not _agree(alone, bench.without_dropout(epochs=0, max_tokens=_WHOLE, unpad=False)):
        raise _padding("an example's scores differ when it shares a batch with longer ones")


def _depends_on_the_cut(bench: Bench, train: list[Example]) -> bool:
    whole = bench.without_dropout(train, max_steps=1, batch_size=_WHOLE, micro_batch_size=_WHOLE)
    halves = bench.without_dropout(train, max_steps=1, batch_size=_WHOLE, micro_batch_size=2)
    return not _agree(whole, halves)


def _check_coupling_is_meant(bench: Bench) -> None:
    """Training gives such a loss the whole batch. But two common slips also make a loss depend on its batch."""
    one, two, three = (
        bench.without_dropout(bench.train[:4] * copies, max_steps=1, batch_size=_WHOLE, micro_batch_size=_WHOLE).losses[
            0
        ]
        for copies in (1, 2, 3)
    )
    # The trainer divides by the batch's size, so a term that does not grow with it shows as c, c / 2 and c / 3.
    if not _is_close(one, two) and math.isclose(one - two, 3 * (two - three), rel_tol=0.01):
        raise BrokenPromise(
            "micro-batches: the loss, or a term of it, is a mean over the batch. It must be a sum over the features, "
            'since the trainer divides by their number. Multiply it by len(batch["targets"]).'
        )
    same_length = random_examples(bench.config.task, 4, first_id=0, same_length=True)
    if not (bench.has_own_data or _depends_on_the_cut(bench, same_length)):
        raise _padding("the loss depends on the longest sequence in its batch")


def _padding(finding: str) -> BrokenPromise:
    return BrokenPromise(f'padding: {finding}. Leave out the positions where batch["token_mask"] is False.')


def _agree(first: Outcome, second: Outcome) -> bool:
    if len(first.losses) != len(second.losses) or not all(map(_is_close, first.losses, second.losses)):
        return False
    return not (first.dev and second.dev) or scores_distance(first.dev, second.dev) <= 30 * _rounding()


def _is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_rounding(), abs_tol=_rounding())


def _rounding() -> float:
    return 1e-4 if device_type() == "cpu" else 1e-2  # a GPU rounds fp32 to TF32
