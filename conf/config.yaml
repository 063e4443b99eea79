# python -m clue_ft task=cmrc --cfg
# The keys and their defaults are in docs/keys.md. A task brings its own head and recipe.
defaults:
  - schema
  - _self_
  - model: roberta-wwm
  - head: classification
  - task: null
  - optional head_recipe: ${head}
  - tracker: none
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

data:
  rules: 2

# What `clue-ft tune` searches. A task may replace a line or add one.
tune:
  space:
    train:
      lr: tag(log, interval(1e-5, 1e-4))
      batch_size: choice(16, 32, 64)
      warmup: interval(0, 0.2)
  # With a budget it also tries these. `gain` is the points to expect, at about half of what docs/scores.md measured or
  # others have published. `cost` is in runs of the recipe without the idea, and is timed where it is left out.
  ideas:
    layer_decay: {set: train.layer_decay=0.85, lr_factor: 2, gain: 0.5, cost: 1}
    fgm: {set: train.fgm=0.02, gain: 0.7, cost: 2}
    ema: {set: train.ema=0.99, gain: 0.25, cost: 1.1}

# A run names its own folder, so Hydra gets one hidden place for its record of the last sweep.
hydra:
  output_subdir: null
  sweep:
    dir: ${output_dir}/.sweep
    subdir: .
