# python -m clue_ft experiment=ocnli-3k data.dir=DIR
# The OCNLI paper's run on 3,000 examples, with its recipe and the original BERT optimizer. Published: 64.4 (sd 0.7).
# DIR/ocnli_subsets/train.3k.json comes from github.com/CLUEbenchmark/OCNLI.
defaults:
  - override /task: ocnli
  - override /model: bert-base

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 1,2,3

data:
  dir: ${oc.env:CLUE_DATA_DIR,.}
  train_file: ${data.dir}/ocnli_subsets/train.3k.json
  limit_test: 0
train:
  epochs: 3
  lr: 2e-5
  batch_size: 32
  bias_correction: false
  adam_epsilon: 1e-6
  eval_every: 100000  # so that the last weights are scored, and not the best epoch's
