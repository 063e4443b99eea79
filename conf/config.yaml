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

# A run names its own folder, so Hydra gets one hidden place for its record of the last sweep.
hydra:
  output_subdir: null
  sweep:
    dir: ${output_dir}/.sweep
    subdir: .
