import copy

import pytest
import torch

from clue_ft.backbones import linear
from tests.helpers import logged, run_of, weights
from tests.training.test_recovery import terminate_at
from tests.training.test_speed_paths import Operations

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture
def processor(monkeypatch):
    def pretend(name, instructions="AVX512"):
        monkeypatch.setattr(linear, "processor_name", lambda: name)
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
        linear._prefers_onednn.cache_clear()

    monkeypatch.setattr(linear, "_FEWEST_WEIGHTS", 0)
    yield pretend
    linear._prefers_onednn.cache_clear()


@pytest.mark.parametrize("shape", [(6,), (5, 6), (2, 5, 6), (0, 6)])
@pytest.mark.parametrize("bias", [True, False])
def test_onednn_gives_the_stock_results_and_both_derivatives(processor, shape, bias):
    def results(layer):
        output = layer(rows[..., ::2]).relu_()  # strided before, and in place after
        gradients = torch.autograd.grad(output.square().sum(), [rows, *layer.parameters()], create_graph=True)
        return output, gradients, torch.autograd.grad(gradients[0].square().sum(), layer.weight)

    processor("AMD EPYC")
    torch.manual_seed(0)
    rows, stock = torch.randn(shape, requires_grad=True), torch.nn.Linear(3, 4, bias)
    linear.install(fast := copy.deepcopy(stock))
    with Operations() as seen:
        found = results(fast)
    assert ("_linear_pointwise" in seen.names) == bool(rows.numel())
    torch.testing.assert_close(found, results(stock))


@pytest.mark.parametrize(
    ("name", "instructions", "is_onednn"),
    [("AMD EPYC", "AVX512", True), ("AMD EPYC", "AVX2", False), ("Intel Xeon", "AVX512", False), ("", "AVX2", False)],
)
def test_fp32_goes_to_onednn_only_on_amd_with_avx512(processor, name, instructions, is_onednn):
    processor(name, instructions)
    assert (linear.matmul_library(torch.device("cpu"), "fp32") == "oneDNN") == is_onednn
    linear.install(layer := torch.nn.Linear(3, 4))
    with Operations() as seen:
        layer(torch.ones(2, 3))
    assert ("_linear_pointwise" in seen.names) == is_onednn


def test_the_processor_chooses_the_library_and_the_run_says_which(cli, train, tiny, monkeypatch, processor):
    processor("Intel Xeon")
    default = train("tnews", "train.lora=2", "output_dir=intel")
    assert default.result()["matmul_library"] != "oneDNN"
    processor("AMD Ryzen 7")
    finished = cli("task=tnews", *tiny, "train.lora=2", "output_dir=amd")
    assert "in fp32, with oneDNN's matrix products" in finished.err
    assert run_of(finished).result()["matmul_library"] == "oneDNN"
    assert logged(run_of(finished), "loss") == pytest.approx(logged(default, "loss"), abs=1e-5)
    terminate_at(monkeypatch, 2)
    assert cli("task=tnews", *tiny, "train.lora=2").status != 0
    assert weights(train("tnews", "train.lora=2")) == weights(run_of(finished))


def test_a_library_that_disagrees_is_not_used(cli, tiny, monkeypatch, processor):
    processor("AMD EPYC")
    monkeypatch.setattr(linear, "_product", lambda rows, weight, bias=None: rows @ weight.T)
    finished = cli("task=tnews", *tiny, "train.epochs=0")
    assert "oneDNN's own fail here: the results differ" in finished.err
    assert run_of(finished).result()["matmul_library"] != "oneDNN"


@torch.no_grad()
@torch.autocast("cpu", cache_enabled=False)
def test_weights_are_prepacked_once_and_never_outlive_their_context(monkeypatch, processor):
    packed = []
    monkeypatch.setattr(linear, "_can_prepack", lambda: True)
    monkeypatch.setattr(linear, "_prepack", lambda weight: packed.append(weight) or weight.bfloat16())
    monkeypatch.setattr(linear, "_product", torch.nn.functional.linear)
    linear.install(layer := torch.nn.Linear(3, 4))
    for contexts in (1, 2):
        layer.weight.add_(1)
        expected = layer(rows := torch.ones(2, 3))
        with linear.prepacking_weights():
            assert torch.equal(layer(rows), expected) and torch.equal(layer(rows), expected)
        assert len(packed) == contexts
