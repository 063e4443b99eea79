# python -m clue_ft experiment=wsc-short
# All of WSC with PaddleNLP's rate and batch for BERT-base, for 10 epochs in place of 50.
defaults:
  - override /task: wsc
  - override /model: bert-base

data:
  limit_test: 0
train:
  epochs: 10
  lr: 3e-5
  batch_size: 16
