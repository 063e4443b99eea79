"""LoRA through `peft`: the encoder stays frozen, and each of its linear layers learns a change of low rank."""

from collections.abc import Callable
from typing import Any

import torch


def add_adapters(network: Any, rank: int, seed: int) -> Callable[[], object]:
    """Changes `network` in place. Returns the function that merges the adapters in and leaves a stock model."""
    from peft import LoraConfig, get_peft_model

    def is_encoders(name: str) -> bool:
        return name.startswith(f"{network.base_model_prefix}.") and "pooler" not in name

    targets = [n for n, module in network.named_modules() if isinstance(module, torch.nn.Linear) and is_encoders(n)]
    head = [weight for name, weight in network.named_parameters() if not is_encoders(name)]
    torch.manual_seed(seed)
    wrapped = get_peft_model(network, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets))
    for weight in head:
        weight.requires_grad_()
    return wrapped.merge_and_unload
