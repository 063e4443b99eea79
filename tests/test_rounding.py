import torch

from benchmarks.rounding import EmulatedProducts
from tests.helpers import logged, weights

MEASURED = ["methods.rounding._target_=benchmarks.rounding.Rounding", "methods.rounding.every=2"]


def test_emulated_products_are_those_of_bf16():
    generator = torch.Generator().manual_seed(0)
    tensors = [torch.randn(shape, generator=generator).bfloat16() for shape in ((5, 64), (7, 64), (7,))]
    with EmulatedProducts():
        found = torch.nn.functional.linear(*tensors)
    torch.testing.assert_close(found, torch.nn.functional.linear(*(each.double() for each in tensors)).bfloat16())


def test_measuring_leaves_the_run_alone_and_gives_bf16_the_same_masks(train):
    run = train("wsc", *MEASURED, "train.max_tokens=90")
    assert weights(run) == weights(train("wsc", "train.max_tokens=90"))
    rounded, redrawn = logged(run, "moved_by_bf16"), logged(run, "moved_by_dropout")
    assert len(rounded) == len(redrawn) == 2
    assert 0 < max(rounded) < min(redrawn) / 3


def test_without_dropout_only_bf16_moves_the_gradient(train):
    assert logged(train("wsc", *MEASURED, "model.dropout=0", "train.max_tokens=90"), "moved_by_dropout") == [0, 0]


def test_a_run_in_bf16_is_refused(refusal, tiny):
    assert "with train.precision=fp32" in refusal("task=wsc", *tiny, *MEASURED, "train.precision=bf16")
