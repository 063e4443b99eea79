# @package _global_
# python -m clue_ft task=c3
# C3: multiple-choice questions on dialogues (d) and mixed texts (m).
defaults:
  - override /head: choice

task:
  name: c3
  source:
    archive: c3_public
    sha256: 20dfa683c57c9795129e22d8dd0c299d6b2a29fbc84758ef2ebdb8b2904d7e12
    hub_config: c3
  train: [d-train.json, m-train.json]
  dev: [d-dev.json, m-dev.json]
  rows: {train: 11869, dev: 3816}
  fingerprints: {train: "6081d5b96817bb84", dev: "bc2d9ef19914829a"}
  tests:
    - versions: ["1.1"]
      file: test1.1.json
      submission: c311_predict.json
      rows: 1625
      fingerprint: "a42cae64760d61a9"
      ids: "e7397ddf40b3c72e"
      first_id: "0"
    - versions: ["1.0"]
      file: test1.0.json
      submission: c310_predict.json
      rows: 3892
      fingerprint: "c0b9afc58bfc382d"
      ids: "024de29d0d7c2c1d"
      first_id: "0"
  reader: choices
  answer: option
  metric: accuracy
  stale_names: [c3_predict.json]
  published_source: PaddleNLP, dev, best of a grid
  published:
    bert-base: 65.38
    roberta-wwm: 68.03
    roberta-wwm-large: 75.26
    ernie: 69.68
    ernie3-medium: 69.73
    ernie3-base: 77.88
    ernie3-xbase: 84.98
    rbt3: 54.93

# PaddleNLP's best recipe for RoBERTa-wwm-ext.
data:
  max_length: 512
train:
  epochs: 8
  lr: 3e-5
  batch_size: 24

tune:
  ideas:
    onepass: {set: head=onepass, gain: 0.5}
  space:
    train:
      lr: tag(log, interval(1e-5, 5e-5))
      batch_size: choice(16, 24, 32)
