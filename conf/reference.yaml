# Written by `python -m benchmarks.publish` from benchmarks/full_runs/.
rows:
- model: bert-base
  split: dev
  source: clue_ft's own runs of `task=TASK model=bert-base`, one seed
  scores:
    afqmc: 73.31
    ocnli: 74.92
    tnews: 56.6
    wsc: 78.95
