"""A method that prints each process's memory after every update, to compare a run with and without `train.shard`.

clue-ft ... methods.memory._target_=benchmarks.memory.PrintMemory
"""

import os

import psutil

from clue_ft import Method, State


class PrintMemory(Method):
    shardable = True

    def after_step(self, state: State) -> None:
        print(f"update {state.step}, process {os.getpid()}: {psutil.Process().memory_info().rss / 2**30:.2f} GiB")
