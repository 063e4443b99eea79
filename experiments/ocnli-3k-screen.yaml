# python -m clue_ft experiment=ocnli-3k-screen data.dir=DIR train.ema=0.99
# ocnli-3k on four layers and one seed, to try a method at a third of the cost. docs/scores.md has a row for each.
defaults:
  - ocnli-3k
  - _self_

hydra:
  sweeper:
    params:
      seed: 1

model:
  num_layers: 4
