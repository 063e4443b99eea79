from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clue_ft.training.mixture import Mixture
from clue_ft.utils.errors import UserError

SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=4)


@given(SIZES, st.floats(1, 10), st.integers(0, 99))
def test_each_task_gets_its_updates_in_turn_and_any_stretch_has_the_same_mix(sizes, temperature, seed):
    mixture = Mixture(sizes, temperature, seed)
    shares = [size ** (1 / temperature) for size in sizes]
    assert mixture.counts == pytest.approx([sizes[0] * share / shares[0] for share in shares], abs=1)
    assert mixture.counts[0] == sizes[0]
    seen = Counter()
    for step in range(2 * mixture.per_epoch):
        task, turn = mixture[step]
        assert turn == seen[task]
        seen[task] += 1
        drawn = mixture.drawn(step + 1)
        assert drawn == [seen[task] for task in range(len(sizes))]
        assert drawn == pytest.approx([(step + 1) * n / mixture.per_epoch for n in mixture.counts], abs=len(sizes))
    assert mixture[0] == (0, 0)


@given(SIZES, st.permutations(range(30)))
def test_an_update_does_not_depend_on_those_asked_for_before(sizes, steps):
    used = Mixture(sizes, 1, 0)
    assert [used[step] for step in steps] == [Mixture(sizes, 1, 0)[step] for step in steps]


def test_the_order_differs_by_seed_and_by_epoch():
    def order(seed, epoch):
        return tuple(Mixture([20, 20], 1, seed)[40 * epoch + step][0] for step in range(40))

    assert len({order(0, 0), order(0, 1), order(1, 0)}) == 3


def test_an_endless_epoch_is_refused():
    with pytest.raises(UserError, match=r"train\.task_temperature"):
        Mixture([2, 10_000], 0.1, 0)
