# python -m clue_ft experiment=wsc-short
# All of WSC for 16 epochs in place of 50. No dropout and small batches, both from PaddleNLP's grid, suit so short a run.
defaults:
  - override /task: wsc
  - override /model: bert-base

model:
  dropout: 0
data:
  max_length: 64  # saves a sixth of the tokens, and keeps those nearest the noun and the pronoun
  limit_test: 0
train:
  epochs: 16
  lr: 2e-5
  batch_size: 8
  eval_every: 312  # two epochs
