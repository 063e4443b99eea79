"""All of CUDA graphs but the capture itself, which needs a GPU. Here a replay runs the recorded pass again."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from clue_ft.backbones import cuda_graphs
from clue_ft.backbones.packing import Packing
from tests.helpers import assemble, logged


class Kernels(TorchDispatchMode):
    """What a graph would hold: the operations, with their shapes and their Python numbers."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if not function.is_view:
            self.calls.append((function, repr(tree_map_only(torch.Tensor, torch.Tensor.size, args))))
        return function(*args, **(kwargs or {}))


@pytest.fixture
def replays(monkeypatch, gpu_path):
    """Counts the replays, and fails one whose kernels differ from those that were captured."""
    seen = []

    def record(step):
        with Kernels() as captured:
            step()

        def replay():
            with Kernels() as replayed:
                step()
            assert replayed.calls == captured.calls
            seen.append(step)

        return replay

    monkeypatch.setattr(cuda_graphs, "can_capture", lambda device: True)
    monkeypatch.setattr(cuda_graphs, "_capture", lambda steps, shared: list(map(record, steps)))
    return seen


@given(st.lists(st.integers(1, 512), min_size=1, max_size=70))
def test_a_bucket_adds_only_whole_sequences_that_fit(lengths):
    filled = cuda_graphs.bucket(Packing.of(lengths))
    width = filled.mask.shape[1]
    assert filled.lengths[: len(lengths)] == lengths
    assert all(0 < length <= width for length in filled.lengths)
    assert len(filled.indices) == sum(filled.lengths) <= 1.125 * sum(lengths) + width + 64
    assert len(filled.lengths) % 8 == len(filled.indices) % width == 0


@pytest.mark.parametrize("recipe", ["ocnli train.max_tokens=90", "cmrc train.fgm=0.1", "tnews train.lora=2"])
def test_graphs_train_as_the_plain_path_does(train, replays, recipe):
    words = [*recipe.split(), "model.dropout=0", "train.max_steps=4"]
    graphed, plain = train(*words, "train.cuda_graphs=true"), train(*words, "output_dir=plain")
    assert len(replays) > len(set(replays)) * 2  # beyond each graph's own check
    assert graphed.path.name == plain.path.name
    assert logged(graphed, "loss") == pytest.approx(logged(plain, "loss"), abs=1e-5)


def test_two_passes_before_a_backward_and_a_newly_frozen_layer(tiny, replays):
    def gradients(graphed):
        predictor, examples = assemble("task=ocnli", *tiny, "model.dropout=0", f"train.cuda_graphs={graphed}")
        head, model = predictor.head, predictor.model.module.train()
        batches = [head.collate(head.encode([example] * 2)) for example in examples[:2]]
        for _ in range(2):
            sum(head.loss(head.logits(model, batch), batch) for batch in batches).backward()
            model.base_model.encoder.layer[0].requires_grad_(False)
        return [weight.grad for weight in model.parameters()]

    torch.testing.assert_close(gradients(True), gradients(False), atol=1e-4, rtol=1e-4)
    assert replays


def test_graphs_that_fail_or_cannot_be_had_fall_back_with_a_message(cli, tiny, monkeypatch):
    words = ["task=tnews", *tiny, "train.cuda_graphs=true"]
    assert "train.cuda_graphs is not used" in cli(*words, "train.epochs=0").err
    monkeypatch.setattr(cuda_graphs, "can_capture", lambda device: True)
    monkeypatch.setattr(cuda_graphs, "_capture", lambda steps, shared: [steps[0], shared.gradients[0].zero_])
    finished = cli(*words)
    assert finished.status == 0
    assert finished.err.count("Running without CUDA graphs, which fail here: their results differ") == 1
