# python -m clue_ft experiment=cmrc-short
# One epoch on a sixteenth of CMRC2018, to show that the span head learns. Not comparable with published scores.
defaults:
  - override /task: cmrc
  - override /model: bert-base

data:
  limit_train: 600
  limit_dev: 300
  limit_test: 0
train:
  epochs: 1
  lr: 5e-5
  batch_size: 8  # small, so that there are enough updates
