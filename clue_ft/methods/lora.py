"""LoRA through `peft`: the encoder stays frozen, and each of its linear layers learns a change of low rank."""

from dataclasses import dataclass

import torch
from transformers.pytorch_utils import Conv1D

from clue_ft.methods.base import Method, State
from clue_ft.plugins.traits import PLAIN_TRAINING


@dataclass
class LoRA(Method, **PLAIN_TRAINING):
    rank: int

    shardable = True

    def setup(self, state: State) -> None:
        from peft import LoraConfig, get_peft_model  # slow to import

        model = state.backbone.model
        encoder = {module for name, module in model.base_model.named_modules() if "pooler" not in name}
        linear = (torch.nn.Linear, Conv1D)  # GPT-2's are the latter
        targets = [name for name, part in model.named_modules() if isinstance(part, linear) and part in encoder]
        if state.backbone.is_decoder and model.get_output_embeddings() is not None:
            encoder.add(model.get_output_embeddings())
        frozen = {weight for module in encoder for weight in module.parameters(recurse=False)}
        head = [weight for weight in model.parameters() if weight.requires_grad and weight not in frozen]
        # peft changes the model in place, and freezes all of it.
        transposed = any(isinstance(part, Conv1D) for part in encoder)
        settings = LoraConfig(r=self.rank, lora_alpha=2 * self.rank, target_modules=targets, fan_in_fan_out=transposed)
        self._wrapped = get_peft_model(model, settings)
        for weight in head:
            weight.requires_grad_()

    def finish(self, state: State) -> None:
        """Merge the adapters into the weights, so that the saved model loads without `peft`."""
        self._wrapped.merge_and_unload()
