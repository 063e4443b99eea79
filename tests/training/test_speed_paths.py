"""What a CPU can show of the GPU path, and the options that trade compute for memory or start-up time."""

import errno
import functools
import platform
import threading
from collections import Counter
from pathlib import Path

import psutil
import pytest
import safetensors.torch
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from clue_ft.pipeline.configure import configure
from clue_ft.results.folder import RunFolder
from clue_ft.training import checkpoints, trainer
from clue_ft.training.batching import to_device
from clue_ft.training.distributed import Distributed
from clue_ft.training.malloc import keeping_freed_memory
from clue_ft.training.sampling import BatchSampler
from clue_ft.training.trainer import Components, Trainer
from tests.checkpoints import UNPADDED
from tests.helpers import assemble, logged, prediction_files, weights
from tests.training.test_recovery import on_call

# Each of these needs a value from the device before the host can go on.
WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "masked_scatter", "equal", "is_nonzero", "_unique2"}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if not function.is_view:
            self.names.append(function.overloadpacket.__name__)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("task", "family"),
    [*((task, "bert") for task in ("cmrc", "c3", "c3 head=onepass")), *(("ocnli", family) for family in UNPADDED)],
)
def test_an_update_on_the_gpu_path_never_waits_and_does_not_grow_with_the_batch(
    tiny, checkpoint, gpu_path, task, family
):
    def operations(batch_size):
        words = [*f"task={task}".split(), *tiny, f"model.path={checkpoint(family)}", "train.max_tokens=100000"]
        predictor, examples = assemble(*words, split="train")
        updates = BatchSampler(predictor.head, examples, batch_size, seed=0)
        trainer = Trainer(configure(*words), predictor, updates, Components(), RunFolder(Path()))
        trainer.update()
        with Operations() as seen:
            trainer.update()
        return seen.names

    small, large = operations(2), operations(11)
    assert "_fused_adamw_" in small
    assert WAITING.isdisjoint(small)
    assert len(small) == len(large)


def test_prediction_on_the_gpu_path_has_few_kernels_and_reads_its_logits_late(tiny, gpu_path, monkeypatch):
    predictor, examples = assemble("task=ocnli", *tiny, "train.max_tokens=1")
    predictor.distributed = Distributed("bf16")
    features = predictor.head.encode(examples[:1])

    def operations(batches):
        with Operations() as seen:
            monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: seen.names.append("read") or tensor)
            predictor.outputs(features * batches, "dev")
        return seen.names

    two, three = operations(2), operations(3)
    assert three[-3:] == ["read"] * 3
    each = Counter(three) - Counter(two)
    assert each["addmm"] == 2 * 4 + 1 + 2  # QKV is one product, or two in the last layer; then the pooler and the head
    assert each.total() <= 75  # for two layers


def test_a_blocked_checkpoint_writer_blocks_no_update(train, monkeypatch):
    def write(file, tensors, state):
        if not written:
            assert third_update.wait(timeout=20)
        written[file.name] = checkpoints._checksum(tensors, "")
        real_write(file, tensors, state)

    written, third_update, real_write = {}, threading.Event(), checkpoints._write
    monkeypatch.setattr(checkpoints, "_write", write)
    third_update.set()
    words = ["ocnli", "train.max_steps=5", "train.save_every=2", "train.eval_every=5"]
    run, expected = train(*words, "output_dir=plain"), dict(written)
    written.clear()
    third_update.clear()
    on_call(monkeypatch, Trainer, "update", 4, third_update.set)
    monkeypatch.setattr(trainer, "Checkpoints", lambda folder, in_background: checkpoints.Checkpoints(folder, True))
    assert weights(train(*words)) == weights(run)
    assert written == expected  # the weights of update 2, though update 3 had changed them


def test_a_failed_write_in_the_background_stops_the_run(refusal, tiny, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(safetensors.torch, "save_file", fail)
    monkeypatch.setattr(trainer, "Checkpoints", lambda folder, in_background: checkpoints.Checkpoints(folder, True))
    assert "No space left" in refusal("task=ocnli", *tiny, "data.limit_dev=0", "train.save_every=1")


class OneDevice(TorchDispatchMode):
    """The meta device alone lets a host tensor into an embedding, an index_select or a matrix product."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = filter(torch.is_tensor, tree_leaves([args, kwargs]))
        assert len({tensor.device for tensor in tensors if tensor.ndim}) < 2, f"{function} mixes devices"
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("task", ["ocnli", "cmrc", "c3", "c3 head=onepass", "cluener", "tnews head.pooling=max"])
def test_a_batch_moves_whole_to_another_device(tiny, task):
    predictor, examples = assemble(*f"task={task}".split(), *tiny)
    head, model = predictor.head, predictor.model.module.to("meta").train()
    batch = to_device(head.collate(head.encode(examples)), torch.device("meta"))
    with OneDevice():
        head.loss(head.logits(model, batch), batch).backward()
        with pytest.raises(AssertionError, match="mixes devices"):
            model.get_input_embeddings()(torch.tensor([1]))
    assert all(weight.grad.is_meta for weight in model.parameters() if weight.requires_grad)


@pytest.mark.parametrize("unpad", ["true", "false"])
def test_activation_checkpointing_keeps_less_and_changes_nothing(train, tiny, unpad):
    def kept(*settings):
        predictor, examples = assemble("task=ocnli", *tiny, *settings)
        batch, sizes = predictor.head.collate(predictor.head.encode(examples)), []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()), lambda _: None):
            predictor.head.logits(predictor.model.module.train(), batch)
        return sum(sizes)

    plain, saving = [f"train.unpad={unpad}"], [f"train.unpad={unpad}", "train.activation_checkpointing=true"]
    assert kept(*saving) < kept(*plain) / 2
    assert weights(train("ocnli", *saving)) == weights(train("ocnli", *plain, "output_dir=plain"))


@pytest.mark.parametrize("backend", ["eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compiled_layers_are_whole_graphs_with_the_same_result(train, monkeypatch, backend):
    torch.compiler.reset()
    counters = torch._dynamo.utils.counters
    counters.clear()
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend, fullgraph=True))
    compiled, plain = (
        train("ocnli", "model.dropout=0", "train.epochs=3", f"train.compile={on}") for on in (True, False)
    )
    assert 0 < counters["stats"]["unique_graphs"] <= 4  # the last layer and the others, in training and not
    assert logged(compiled, "loss") == pytest.approx(logged(plain, "loss"), abs=1e-5)
    assert prediction_files(compiled) == prediction_files(plain)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_kept_during_a_run_and_given_back_after_it():
    def resident_after_freeing():
        bytes(bytearray(b"x") * 2**27)
        return psutil.Process().memory_info().rss / 2**27

    with keeping_freed_memory(torch.device("cpu")):
        during = resident_after_freeing()
    assert resident_after_freeing() < during - 1
