# @package _global_
# python -m clue_ft task=wsc
# CLUEWSC2020: does the pronoun refer to the noun?
defaults:
  - override /head: classification

task:
  name: wsc
  source:
    archive: cluewsc2020_public
    sha256: ebe5f357b19392d601be401b2fd4246983f534809a078eab7bda1de418fb3ffe
    mirror_md5: 2e387e20e93eeab0ffaded5b0d2dfd3d
    hub_config: cluewsc2020
  train: [train.json]
  dev: [dev.json]
  rows: {train: 1244, dev: 304}
  fingerprints: {train: "758ec3a32a29ceb9", dev: "4511fb21e1d99d0a"}
  grouped_by: text
  tests:
    - versions: ["1.1"]
      file: test.json
      submission: cluewsc11_predict.json
      rows: 2574
      fingerprint: "b92692ccb67672f5"
      ids: "957d200cad1aeece"
      first_id: "0"
    - versions: ["1.0"]
      file: test1.0.json
      submission: cluewsc10_predict.json
      rows: 290
      fingerprint: "20d4253bfed51ee0"
      ids: "6497969d0cfc3eab"
      first_id: "1"
  reader: coreference
  labels: ["false", "true"]
  metric: accuracy
  heads:
    prompt:
      template: "{text}这里的{pronoun}{mask}是{noun}。"
      words: [不, 就]
    likelihood:
      template: "{text}\n问：句中的“{pronoun}”指的是“{noun}”吗？\n答："
      words: [不是, 是的]
  stale_names: [wsc_predict.json, cluewsc_predict.json, cluewsc2020_predict.json]
  published_source: PaddleNLP, dev, best of a grid
  published:
    bert-base: 81.91
    roberta-wwm: 88.49
    roberta-wwm-large: 90.79
    ernie: 85.20
    ernie3-medium: 79.28
    ernie3-base: 86.18
    ernie3-xbase: 88.82
    rbt3: 67.11

# PaddleNLP's best recipe for RoBERTa-wwm-ext.
data:
  max_length: 128
train:
  epochs: 50
  lr: 3e-5
  batch_size: 32

# PaddleNLP's grid adds small batches and no dropout for this small set.
tune:
  space:
    train:
      lr: tag(log, interval(5e-6, 5e-5))
      batch_size: choice(8, 16, 32)
    model:
      dropout: choice(0, 0.1)
