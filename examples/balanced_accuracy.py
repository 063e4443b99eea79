"""A metric: balanced accuracy, the mean of the classes' recalls. Here it also selects the checkpoint.

clue-ft task=tnews metrics.balanced._target_=examples.balanced_accuracy.balanced_accuracy task.metric=balanced
"""

from collections import defaultdict
from statistics import mean


def balanced_accuracy(predictions: list[str], references: list[str]) -> float:
    hits = defaultdict(list)
    for predicted, gold in zip(predictions, references, strict=True):
        hits[gold].append(predicted == gold)
    return 100 * mean(map(mean, hits.values()))  # the built-in metrics are on a scale of 100 too
