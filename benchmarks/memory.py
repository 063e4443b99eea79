"""A method that prints each process's memory after every update, to compare a run with and without `train.shard`.

clue-ft ... methods.memory._target_=benchmarks.memory.PrintMemory
"""

import ctypes
import os

import psutil

from clue_ft import Method, State


class PrintMemory(Method):
    shardable = True

    def after_step(self, state: State) -> None:
        resident = psutil.Process().memory_info().rss / 2**30
        ctypes.CDLL(None).malloc_trim(0)  # glibc's: training keeps freed memory for the next update
        in_use = psutil.Process().memory_info().rss / 2**30
        print(f"update {state.step}, process {os.getpid()}: {resident:.2f} GiB resident, {in_use:.2f} in use")
