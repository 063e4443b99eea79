"""Mixed precision: what a device can do, and which precision a new, resumed or finished run gets."""

import logging

import torch

from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)


def has_precision(precision: str) -> bool:
    """Whether the device has instructions for it. Without them torch emulates bf16, far more slowly than fp32."""
    if precision != "bf16":
        return precision == "fp32" or torch.cuda.is_available()
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):  # oneDNN says yes to any AVX-512, and emulates
        return torch.cpu._is_avx512_bf16_supported()
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def resolve_precision(asked: str) -> str:
    gpu = torch.cuda.is_available()
    if asked == "auto":
        return "fp32" if not gpu else "bf16" if has_precision("bf16") else "fp16"
    if asked == "fp16" and not gpu:
        raise UserError("train.precision=fp16 needs a GPU; on a CPU it would silently run in fp32. Use fp32 or bf16.")
    return asked


def precision_for_training(asked: str, earlier: str | None, emulated: bool) -> str:
    """An unfinished run goes on in its `earlier` precision, even without the instructions if it never had them."""
    precision = resolve_precision(asked) if earlier is None else earlier if emulated else precision_or_fp32(earlier)
    if not has_precision(precision):
        log.warning("This device emulates bf16, which can be 25 times slower. Use train.precision=fp32.")
    return precision


def precision_or_fp32(trained_in: str) -> str:
    if has_precision(trained_in):
        return trained_in
    log.warning("The run trained in %s, which this device lacks. Going on in fp32.", trained_in)
    return "fp32"
