"""The model that is saved must be the model that was scored: it is loaded again, and both answer some examples."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from clue_ft.answers.scores import Candidates, Scores
from clue_ft.config.schema import Config
from clue_ft.data.examples import Example
from clue_ft.data.splits import sample
from clue_ft.pipeline.build import load_predictor
from clue_ft.plugins.plugin import Plugins, is_code
from clue_ft.results.trust import MODEL_KEYS, with_weights
from clue_ft.training.predictor import Predictor
from clue_ft.training.seeds import seed_everything
from clue_ft.training.sharding import Sharded
from clue_ft.utils.errors import UserError

_EXAMPLES = 16
_ROUNDING = 3e-4  # of a logit, in fp32
_BEYOND_ROUNDING = 4  # times what a change of precision and of batches does to the same model


def check_reloads(
    config: Config,
    plugins: Plugins,
    scored: Predictor,
    saved: Path,
    examples: list[Example],
    is_last: bool,
    known: Scores | None = None,
) -> None:
    """Stop unless the model in `saved` scores as `scored` does. With `is_last`, that one gives up its GPU memory.

    `known` are the scores that `scored`, as it is now, gives all of `examples` after `seed_everything(0)`.
    """
    distributed = scored.distributed
    if not all(distributed.gather(saved.is_dir())):  # nodes without a shared disk
        return
    # A plug-in's attribute, such as a lexicon, may matter to a few texts alone.
    if not (is_last and _suspects(plugins)):
        examples = sample(examples, _EXAMPLES)
        known = None
    expected = known or _predict(scored, examples)
    if is_last:
        _leave_device(scored)
    loaded = _load(config, plugins, saved, examples[0], scored)
    if _added_token_ids(loaded) != _added_token_ids(scored):
        raise UserError(
            "Tokens were added to the tokenizer after the head's `setup`, so training would ignore them and the saved "
            "model would not. Add them in `setup`, and resize the embeddings in `build`."
        )
    found = _predict(loaded, examples)
    if (gap := scores_distance(expected, found)) <= _ROUNDING:
        return
    exact = _predict_exactly(loaded, examples)
    tolerance = max(_ROUNDING, _BEYOND_ROUNDING * scores_distance(found, exact))
    if gap <= tolerance:
        return
    # Half precision now and then throws one text far off, and may have done so in the scored model alone.
    _leave_device(loaded)
    if scores_distance(_predict_exactly(scored, examples), exact) > tolerance:
        raise UserError(f"The saved model would not give the answers of the model that is scored. {_cure(plugins)}")


def _leave_device(predictor: Predictor) -> None:
    if not predictor.is_sharded:
        predictor.model.module.zero_grad()
        predictor.model.module.cpu()


def _load(config: Config, plugins: Plugins, saved: Path, example: Example, scored: Predictor) -> Predictor:
    """As `predict` will, and so without any method."""
    config = with_weights(config, saved)
    config.train = replace(config.train, compile=False, cuda_graphs=False, max_tokens=scored.budget.max_tokens)
    # A head that was given as an object is in use, so a copy of it takes the second model.
    heads = {
        key: plugin if is_code(plugin.target) else replace(plugin, target=copy.copy(plugin.target))
        for key, plugin in plugins.items()
        if key in MODEL_KEYS
    }
    loaded = load_predictor(config, saved, example, scored.distributed, heads, trained=True)
    if loaded.is_sharded:
        Sharded(loaded.distributed).place_model(loaded.model.module, loaded.model.backbone.config.num_hidden_layers)
    return loaded


def _predict(predictor: Predictor, examples: Sequence[Example]) -> Scores:
    seed_everything(0)  # a head may draw as it predicts
    return predictor(examples, "check")


def _predict_exactly(predictor: Predictor, examples: Sequence[Example]) -> Scores:
    """In fp32, and one example at a time."""
    model, distributed = predictor.model, predictor.distributed
    with distributed.in_fp32(model.module):  # in which attention needs no flash kernel
        return _predict(Predictor(model, distributed, 1, predictor.is_sharded), examples)


def _added_token_ids(predictor: Predictor) -> list[list[int]]:
    tokenizer = predictor.head.tokenizer
    return tokenizer.ids(sorted(tokenizer.hf_tokenizer.get_added_vocab()))


def scores_distance(first: Scores, second: Scores) -> float:
    """The largest difference between two logits, as a share of their size if that is above 1."""
    if first.lists_mentions and second.lists_mentions:
        return max(map(_candidates_gap, first.mention_logits(), second.mention_logits()))
    offered = np.isfinite(first.logits)
    if not np.array_equal(offered, np.isfinite(second.logits)):
        return np.inf
    gap = _largest_gap(first.logits[offered], second.logits[offered])
    is_written = first.candidates.shape[1:] == (1,)  # such an answer has no rival, so its logit says nothing
    return max(gap, 1.0) if is_written and (first.candidates != second.candidates).any() else gap


def _candidates_gap(first: Candidates, second: Candidates) -> float:
    """Rounding may change which mentions a head lists, so those that only one side has are compared apart.

    One with a negative logit is in neither answer. One with a positive logit must be near 0, or near that of one on the
    other side, as happens when a head keeps its best few.
    """
    logits = {*first.values(), *second.values()}
    if len(logits) == 1 and first.keys() != second.keys():  # a head that gives decisions, and no ranking
        return max(0.0, *logits)
    pairs = [(logit, second[mention]) for mention, logit in first.items() if mention in second]
    pairs += zip_longest(_answers_missing_from(second, first), _answers_missing_from(first, second), fillvalue=0.0)
    return _largest_gap(*np.array(pairs).reshape(-1, 2).T)


def _answers_missing_from(other: Candidates, own: Candidates) -> list[float]:
    return sorted((logit for mention, logit in own.items() if logit > 0 and mention not in other), reverse=True)


def _largest_gap(first: np.ndarray, second: np.ndarray) -> float:
    first = first.astype(np.float64)
    return float((np.abs(first - second) / np.maximum(1, np.abs(first))).max(initial=0))


def _suspects(plugins: Plugins) -> list[str]:
    """The keys of the plug-ins that can reach the model."""
    return [key for key in plugins if key in MODEL_KEYS or key.startswith("methods.")]


def _cure(plugins: Plugins) -> str:
    if keys := _suspects(plugins):
        return (
            f"Look at {' and '.join(keys)}: all that prediction needs must be a weight or a buffer of what the head's "
            "`build` returns. A method's layers and hooks are not loaded again, nor is any other attribute."
        )
    return "Please report this, with the model's name and the command."
