# @package _global_
# python -m clue_ft task=chid
# ChID: choose the idiom for each blank.
defaults:
  - override /head: choice

task:
  name: chid
  source:
    archive: chid_public
    sha256: be02dbcc41a9c237542141f53836e70a209f7a686cf894891411c7e5534f73a4
  train: [train.json]
  dev: [dev.json]
  rows: {train: 577157, dev: 23011}  # inferred from the first tag of each split
  tests:
    - versions: ["1.1"]
      file: test1.1.json
      submission: chid11_predict.json
      first_id: "#idiom623377#"
      groups: 3447
    - versions: ["1.0"]
      file: test1.0.json
      submission: chid10_predict.json
      first_id: "#idiom600168#"
      groups: 3231
  reader: blanks
  answer: blank
  metric: accuracy
  stale_names: [chid_predict.json]
  published_source: PaddleNLP, dev, best of a grid
  published:
    bert-base: 82.01
    roberta-wwm: 83.43
    roberta-wwm-large: 85.72
    ernie: 82.47
    ernie3-medium: 79.91
    ernie3-base: 84.26
    ernie3-xbase: 86.78
    rbt3: 70.26

# PaddleNLP's best recipe for RoBERTa-wwm-ext.
data:
  max_length: 64
train:
  epochs: 3
  lr: 2e-5
  batch_size: 32
  warmup: 0.06

tune:
  ideas:
    cloze: {set: head=cloze, gain: 0.5}
  space:
    train:
      lr: tag(log, interval(1e-5, 5e-5))
      batch_size: choice(16, 24, 32)
