# python -m clue_ft experiment=c3-short
# One epoch on a sixteenth of C3, to show that the choice head learns. Not comparable with published scores.
defaults:
  - override /task: c3
  - override /model: bert-base

data:
  limit_train: 750
  limit_dev: 400
  limit_test: 0
train:
  epochs: 1
  lr: 3e-5
  batch_size: 8  # small, so that there are enough updates
