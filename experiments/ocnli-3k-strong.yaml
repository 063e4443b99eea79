# python -m clue_ft experiment=ocnli-3k-strong data.dir=DIR
# ocnli-3k with the prompt head, and the methods that gained in ocnli-3k-screen without other data or another model.
defaults:
  - ocnli-3k
  - override /head: prompt
  - _self_

hydra:
  sweeper:
    params:
      seed: 4,5,6  # none of which had a part in choosing the recipe

data:
  limit_test: null  # so that `clue-ft submit --select ensemble` can pack the runs, and score them together
train:
  lr: 4e-5
  layer_decay: 0.85
  fgm: 0.02
  ema: 0.99
  label_smoothing: 0.1
