"""The kind of device that trains, the precisions that it has, and which a new, resumed or finished run gets."""

import logging
import os

import torch

from clue_ft.results.migrations import UNRECORDED
from clue_ft.utils.errors import UserError
from clue_ft.utils.processor import has_bf16_instructions

log = logging.getLogger(__name__)


def device_type() -> str:
    """Apple's GPU has to be asked for, since it has not been tested."""
    if os.environ.get("CLUE_FT_MPS") != "1":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if not torch.backends.mps.is_available():
        raise UserError("CLUE_FT_MPS=1 asks for Apple's GPU, and torch finds none here.")
    return "mps"


def has_precision(precision: str) -> bool:
    """Whether the device has instructions for it. Without them torch emulates bf16, far more slowly than fp32."""
    device = device_type()
    if precision == "fp32":
        return True
    if device == "cuda":
        return precision == "fp16" or torch.cuda.is_bf16_supported(including_emulation=False)
    return (device, precision) == ("cpu", "bf16") and has_bf16_instructions()


def resolve_precision(asked: str) -> str:
    if asked == "auto":
        return next(filter(has_precision, ("bf16", "fp16", "fp32")))
    if asked != "fp32" and device_type() == "mps":
        raise UserError(f"train.precision={asked} is not supported on Apple's GPU. Use fp32.")
    if asked == "fp16" and device_type() == "cpu":
        raise UserError("train.precision=fp16 needs a GPU; on a CPU it would silently run in fp32. Use fp32 or bf16.")
    return asked


def precision_for_training(asked: str, earlier: str | None, emulated: bool) -> str:
    """An unfinished run goes on in its `earlier` precision, even without the instructions if it never had them."""
    if earlier is None or earlier == UNRECORDED:
        precision = "fp32" if earlier and asked == "auto" and device_type() == "cpu" else resolve_precision(asked)
    else:
        precision = earlier if emulated else precision_or_fp32(earlier)
    if not has_precision(precision):
        log.warning("This device emulates bf16, which can be 25 times slower. Use train.precision=fp32.")
    return precision


def precision_or_fp32(trained_in: str) -> str:
    if has_precision(trained_in):
        return trained_in
    log.warning("The run trained in %s, which this device lacks. Going on in fp32.", trained_in)
    return "fp32"
