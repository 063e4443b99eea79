"""The attention kernels against one plain pass for each sequence."""

from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from clue_ft.backbones import attention, encoder, grouped_attention
from clue_ft.backbones.dropout import add_dropped
from clue_ft.backbones.packing import Packing
from tests.helpers import run_of


def one_by_one(query, key, value, query_offsets, key_offsets, rate=0.0, scale=None):
    def sequences(rows, offsets):
        return [rows[start:end].transpose(0, 1) for start, end in pairwise(offsets.tolist())]

    parts = zip(
        sequences(query, query_offsets), sequences(key, key_offsets), sequences(value, key_offsets), strict=True
    )
    return torch.cat(
        [F.scaled_dot_product_attention(*qkv, dropout_p=rate, scale=scale).transpose(0, 1) for qkv in parts]
    )


def flash_stand_in(query, key, value, query_offsets, key_offsets, most_q, most_k, rate, causal, debug, *, scale):
    """With the limits of the CUDA kernel."""
    assert {part.dtype for part in (query, key, value)} in ({torch.bfloat16}, {torch.float16})
    assert all(part.ndim == 3 and part.stride(-1) == 1 and part.shape[-1] % 8 == 0 for part in (query, key, value))
    assert query_offsets.dtype == key_offsets.dtype == torch.int32
    assert (query_offsets[-1], key_offsets[-1]) == (len(query), len(key))  # later rows would stay uninitialised
    assert query_offsets.diff().max() <= most_q and key_offsets.diff().max() <= most_k
    assert not causal and not debug
    return one_by_one(query, key, value, query_offsets, key_offsets, rate, scale), None, None, None, None


def random_inputs(lengths, asking, size, dtype):
    generator, packing = torch.Generator().manual_seed(0), Packing.of(lengths, flash=True)
    rows = [(len(lengths), asking) if asking else (sum(lengths),), (sum(lengths),), (sum(lengths),)]
    parts = [torch.randn(*shape, 2, size, generator=generator).to(dtype).requires_grad_() for shape in rows]
    return parts, packing


def with_gradients(output, parts):
    return output, torch.autograd.grad(output.square().sum(), parts)


def expected(parts, packing, asking):
    query_offsets = torch.arange(len(packing.offsets)) * asking if asking else packing.offsets
    return with_gradients(one_by_one(parts[0].flatten(0, -3), *parts[1:], query_offsets, packing.offsets), parts)


@settings(max_examples=40)
@given(st.lists(st.integers(1, 50), min_size=1, max_size=9), st.integers(0, 3), st.booleans())
def test_grouped_and_padded_attention_are_exact(lengths, asking, ordered):
    parts, packing = random_inputs(sorted(lengths, reverse=True) if ordered else lengths, asking, 4, torch.float64)
    for kernel in (attention.attend_grouped, attention.attend_padded):
        torch.testing.assert_close(
            with_gradients(kernel(*parts, packing, 0.0), parts), expected(parts, packing, asking)
        )


def test_the_grouping_changes_no_dropout_draw(monkeypatch):
    def attend(groups):
        monkeypatch.setattr(grouped_attention, "_groups", lambda lengths: groups)
        torch.manual_seed(0)
        return with_gradients(attention.attend_grouped(*parts, packing, 0.3), parts)

    parts, packing = random_inputs([9, 7, 2], 0, 4, torch.float64)
    torch.testing.assert_close(attend((range(3),)), attend((range(1), range(1, 2), range(2, 3))))


def test_short_texts_share_a_call_and_long_ones_do_not():
    assert list(map(len, grouped_attention._groups((400, 398, 40, 35, 29, 28, 9, 3)))) == [1, 1, 3, 2, 1]


def test_attention_dropout_leaves_the_expected_value():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 5, 2, 4).repeat(1, 3000, 1, 1)
    packing = Packing.of([5] * 3000)
    exact, noisy = (attention.attend_grouped(query, key, value, packing, rate).view(3000, -1) for rate in (0.0, 0.2))
    assert noisy.std(dim=0).min() > 0.01
    torch.testing.assert_close(noisy.mean(dim=0), exact[0], atol=0.05, rtol=0)


def test_attention_with_dropout_keeps_the_branches_apart():
    parts, packing = random_inputs([5], 0, 4, torch.float32)
    packing = packing._replace(branches=torch.tensor([[0, 0, 1, 2, 2]]))
    hardly_dropped = attention.attend_grouped(*parts, packing, 1e-9)
    torch.testing.assert_close(hardly_dropped, attention.attend_padded(*parts, packing, 0.0))


def test_dropout_masks_have_the_rate_keep_the_mean_and_follow_the_seed():
    ones = torch.ones(1001, 999)
    torch.manual_seed(1)
    first, second = (add_dropped(0 * ones, ones, 0.1) for _ in range(2))
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.001)
    assert first.mean() == pytest.approx(1, abs=0.001)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.001)
    torch.manual_seed(1)
    assert torch.equal(first, add_dropped(0 * ones, ones, 0.1))


@pytest.mark.parametrize(("asking", "size"), [(0, 8), (2, 8), (0, 26)])
def test_flash_attention_is_called_within_its_limits(monkeypatch, asking, size):
    parts, packing = random_inputs([9, 7, 2], asking, size, torch.bfloat16)
    on_meta = attention.attend_flash(*(part.to("meta") for part in parts), packing, 0.1)  # torch's real signature
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", flash_stand_in)
    found = attention.attend_flash(*parts, packing, 0.0)
    assert on_meta.shape == found.shape
    torch.testing.assert_close(with_gradients(found, parts), expected(parts, packing, asking), atol=0.05, rtol=0.05)


@pytest.mark.parametrize("works", [True, False])
def test_a_run_uses_flash_attention_only_if_it_works(cli, tiny, monkeypatch, gpu_path, works):
    def kernel(*arguments, scale):
        rates.append(arguments[7])
        return flash_stand_in(*arguments, scale=scale if works else 0.0)

    rates, words = [], ["task=ocnli", *tiny, "train.precision=bf16"]
    monkeypatch.setattr(encoder, "has_flash", lambda device: True)
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", kernel)
    finished = cli(*words)
    assert ("Running without variable-length flash attention" in finished.err) != works
    assert (0.1 in rates) == works
    assert run_of(finished).result()["unpadded"]
