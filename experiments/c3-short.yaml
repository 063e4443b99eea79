# python -m clue_ft experiment=c3-short
# One epoch on a sixth of C3, to show that the choice head learns. Not comparable with published scores.
defaults:
  - override /task: c3
  - override /model: bert-base

data:
  max_length: 64  # whole passages cost four times as much, and leave too few questions to learn from in an hour
  limit_train: 2000
  limit_dev: 800
  limit_test: 0
train:
  epochs: 1
  lr: 3e-5
  batch_size: 16
