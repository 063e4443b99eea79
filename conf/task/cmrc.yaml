# @package _global_
# python -m clue_ft task=cmrc
# CMRC2018: find the answer in a passage.
defaults:
  - override /head: span

task:
  name: cmrc
  source:
    archive: cmrc2018_public
    sha256: 6c63dc27e728ec5231aeb7d2861b4c90b6c116390582e0c44416cf3edf030b16
    hub_config: cmrc2018
  train: [train.json]
  dev: [dev.json]
  rows: {train: 10142, dev: 3219}
  fingerprints: {train: "d2859dd9166dd005", dev: "df1a4833fb5ea2ce", hub_train: "9a662cacacf7c4ae", hub_dev: "15f3d593823bf230"}
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: cmrc2018_predict.json
      rows: 2000
      fingerprint: "19e79dcb942842d8"
      ids: "b757b908bb317312"
  reader: squad
  answer: text
  metric: em
  heads:
    likelihood: {name: generate}  # there are no options to score
  stale_names: [cmrc_predict.json]
  published_source: PaddleNLP, dev, best of a grid
  published:
    bert-base: 65.30
    roberta-wwm: 68.39
    roberta-wwm-large: 70.58
    ernie: 67.32
    ernie3-medium: 65.83
    ernie3-base: 70.71
    ernie3-xbase: 75.99
    rbt3: 55.73

# PaddleNLP's best recipe for RoBERTa-wwm-ext.
data:
  max_length: 512
train:
  epochs: 2
  lr: 3e-5
  batch_size: 32

tune:
  ideas:
    drcd: {set: train.transfer=drcd, gain: 0.7}
  space:
    train:
      lr: tag(log, interval(1e-5, 5e-5))
      batch_size: choice(16, 24, 32)
