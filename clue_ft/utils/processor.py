"""What torch can tell of the CPU. It has only private calls for that, and without them the answer is no."""

import torch


def is_x86() -> bool:
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")


def has_onednn_bf16() -> bool:
    """False also where ONEDNN_MAX_CPU_ISA hides the instructions."""
    try:
        return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    except (AttributeError, RuntimeError):
        return False


def has_bf16_instructions() -> bool:
    """On x86, oneDNN says yes to any AVX-512, and emulates what is missing."""
    try:
        return has_onednn_bf16() and (not is_x86() or torch.cpu._is_avx512_bf16_supported())
    except AttributeError:
        return False
