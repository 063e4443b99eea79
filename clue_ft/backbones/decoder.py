"""A causal language model, such as Qwen or Llama, as a backbone."""

import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.utils._pytree import tree_map_only

from clue_ft.backbones import causal_packing, linear
from clue_ft.backbones.packing import Packing, branching_positions
from clue_ft.backbones.tokenizer import TokenSequence
from clue_ft.backbones.transformer import Autocast, Transformer

T = TypeVar("T")

RELEASED_DEMONSTRATIONS = "clue_ft_demonstrations"  # earlier releases kept their text in config.json

log = logging.getLogger(__name__)


class Decoder(Transformer):
    is_decoder = True
    _constants: dict[Hashable, Any] | None = None

    def load(self, auto_class: Any = None, labels: Sequence[str] = (), pretrained_head: bool = False) -> Any:
        # Decoders have no class for multiple choice, and that for spans silently loads none of their weights.
        if auto_class is transformers.AutoModelForMultipleChoice:
            auto_class, labels = transformers.AutoModelForSequenceClassification, ["option"]
        elif auto_class is transformers.AutoModelForQuestionAnswering:
            auto_class = transformers.AutoModelForTokenClassification
        self._settle_padding()
        vars(self.config).pop(RELEASED_DEMONSTRATIONS, None)  # or the next model that is saved would pass it on
        return super().load(auto_class, labels, pretrained_head)

    def _settle_padding(self) -> None:
        """Classification reads the last token that is not the config's padding, so the tokenizer must pad with that."""
        stock = self.tokenizer.hf_tokenizer
        candidates = getattr(self.config, "pad_token_id", None), stock.pad_token_id, stock.eos_token_id, 0
        known = min(len(stock), self.config.vocab_size)  # a padding token may have been added without an embedding
        pad_id = next(number for number in candidates if number is not None and 0 <= number < known)
        self.config.pad_token_id = self.tokenizer.pad_id = pad_id
        stock.pad_token, stock.padding_side, self.tokenizer.pads_left = (
            stock.convert_ids_to_tokens(pad_id),
            "right",
            False,
        )

    @property
    def _has_unpadded_path(self) -> bool:
        is_replaceable = getattr(self.model, "_supports_attention_backend", False)
        return is_replaceable and getattr(self.model.config, "_attn_implementation", None) == "sdpa"

    def _install(self) -> None:
        causal_packing.install(self.model)

    def pooling_position(self, row: TokenSequence) -> int:
        return len(row.ids) - 1

    def optimize(self, compiled: bool, checkpointed: bool, graphed: bool = False) -> None:
        if graphed:
            log.warning("train.cuda_graphs is not used: it is for encoders.")
        if not compiled:
            linear.install(self.model)
        self._optimize_stock(compiled, checkpointed)

    def inputs(self, rows: Sequence[TokenSequence], positions: np.ndarray | None = None) -> dict[str, Any]:
        return self._inputs(rows, self.unpadded)

    def _inputs(self, rows: Sequence[TokenSequence], unpad: bool, start: int = 0) -> dict[str, Any]:
        mask = self.token_mask(rows)
        inputs: dict[str, Any] = {"input_ids": self._padded([row.ids for row in rows], mask, self.tokenizer.pad_id)}
        inputs["use_cache"] = False
        if self.gives_mask or not unpad:
            inputs["attention_mask"] = torch.from_numpy(mask).long()
        if not unpad:
            return inputs
        packing = Packing.of([len(row.ids) for row in rows])
        if parts := [row.branches for row in rows if row.branches is not None]:
            packing = packing._replace(branches=self._padded(parts, mask, 0))
            inputs["position_ids"] = self._padded([start + branching_positions(part) for part in parts], mask, start)
        return inputs | {"packing": packing}

    # Next-token logits

    def lm_inputs(
        self, rows: Sequence[TokenSequence], picks: Sequence[np.ndarray], prefix: Sequence[int] = ()
    ) -> dict[str, Any]:
        """For `next_logits`. `picks` are each row's positions that predict a token. `prefix` precedes every row."""
        return self._lm_inputs(rows, picks, prefix, self.unpadded)

    def _lm_inputs(
        self, rows: Sequence[TokenSequence], picks: Sequence[np.ndarray], prefix: Sequence[int], unpad: bool
    ) -> dict[str, Any]:
        if unpad:
            places = [(number, at) for number, own in enumerate(picks) for at in own]
            inputs = self._inputs(rows, True, len(prefix)) | ({"prefix": np.array(prefix)} if prefix else {})
        else:
            rows, places = _unbranched(rows, picks, prefix)
            inputs = self._inputs(rows, False)
        width = inputs["input_ids"].shape[1]
        return inputs | {"picks": torch.tensor([row * width + at for row, at in places], dtype=torch.long)}

    def next_logits(self, model: Any, inputs: dict[str, Any]) -> Tensor:
        """[picks, vocabulary], in fp32. The stock model would score the whole vocabulary at every position."""
        rest = {name: value for name, value in inputs.items() if name not in ("picks", "prefix")}
        if (prefix := inputs.get("prefix")) is not None:
            rest["past"] = self.constant(prefix.tobytes(), lambda: self._read(model, prefix))

        def keep(_module: Any, given: tuple[Tensor]) -> Tensor:
            return given[0].flatten(0, 1)[inputs["picks"]][None]

        with self.model.get_output_embeddings().register_forward_pre_hook(keep):
            return model(**rest).logits[0].float()

    def _read(self, model: Any, prefix: np.ndarray) -> causal_packing.Past:
        past, inputs = causal_packing.Past(len(prefix)), self._lm_inputs([plain_row(prefix)], [np.array([0])], (), True)
        self.next_logits(model, self.on_device(inputs) | {"past": past})
        past.is_filled = True
        return past

    def on_device(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return tree_map_only(Tensor, lambda tensor: tensor.to(self.model.device), inputs)

    def constant(self, key: Hashable, compute: Callable[[], T]) -> T:
        """A value that depends on the weights alone, and so is computed once while they are fixed."""
        if self._constants is None:
            return compute()
        if key not in self._constants:
            self._constants[key] = compute()
        return self._constants[key]

    @contextmanager
    def fixed_weights(self) -> Iterator[None]:
        self._constants = {}
        try:
            with super().fixed_weights():
                yield
        finally:
            self._constants = None

    @torch.enable_grad()
    def _probe(self, texts: Sequence[str], unpad: bool, autocast: Autocast) -> list[Tensor]:
        """Two texts, one with two branches: their hidden states, and the gradient in the lowest layer's last weight."""
        first, second = (np.array((ids * 6)[:6]) for ids in self.tokenizer.ids(texts))
        rows = [TokenSequence(first, 0 * first, np.array([0, 0, 0, 1, 2, 2])), plain_row(second[:4], branched=True)]
        inputs = self.on_device(self._lm_inputs(rows, [np.arange(len(row.ids)) for row in rows], (), unpad))
        base, picks = self.model.base_model.eval(), inputs.pop("picks")
        depths = self.layer_depths()
        lowest = [w for w in depths if w.ndim == 2 and depths[w] == self.config.num_hidden_layers] or [*depths][:1]
        with autocast():
            outputs = base(**inputs).last_hidden_state.flatten(0, 1)[picks].float()
        return [outputs.detach(), *torch.autograd.grad(outputs[:, ::2].sum(), lowest[-1:])]


def plain_row(ids: Sequence[int] | np.ndarray, branched: bool = False) -> TokenSequence:
    """`branched` lets it share a batch with rows that have branches."""
    zeros = np.zeros(len(ids), dtype=int)
    return TokenSequence(np.array(ids, dtype=int), zeros, zeros if branched else None)


def _unbranched(
    rows: Sequence[TokenSequence], picks: Sequence[np.ndarray], prefix: Sequence[int]
) -> tuple[list[TokenSequence], list[tuple[int, int]]]:
    """For the stock path: a whole row for each branch, and the row and position to which each pick has moved."""
    whole: list[TokenSequence] = []
    places: list[tuple[int, int]] = []
    for row, own in zip(rows, picks, strict=True):
        branches = np.zeros(len(row.ids), dtype=int) if row.branches is None else row.branches
        numbers, positions = np.unique(branches[branches > 0]), len(prefix) + branching_positions(branches)
        places += zip(len(whole) + np.searchsorted(numbers, branches[own]), positions[own], strict=True)
        whole += [plain_row([*prefix, *row.ids[np.isin(branches, (0, n))]]) for n in numbers.tolist() or [0]]
    return whole, places
