# @package _global_
# python -m clue_ft task=afqmc
# AFQMC: do two questions to a finance help desk ask the same thing?
defaults:
  - override /head: classification

task:
  name: afqmc
  source:
    archive: afqmc_public
    sha256: 5a4cb1556b833010c329fa2ad2207d9e98fc94071b7e474015e9dd7c385db4dc
    mirror_md5: 3377b559bb4e61d03a35282550902ca0
    hub_config: afqmc
  train: [train.json]
  dev: [dev.json]
  rows: {train: 34334, dev: 4316}
  fingerprints: {train: "03bb1a8e6eb30409", dev: "a0c4a5288fc89d0e"}
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: afqmc_predict.json
      rows: 3861
      fingerprint: "5c3faa8bcb7bdb73"
      ids: "56c1f3e50da98650"
      first_id: "0"
  reader: texts
  fields:
    text: [sentence1]
    pair: [sentence2]
  labels: ["0", "1"]
  metric: accuracy
  heads:
    prompt:
      template: "{text}？{mask}，{pair}"
      words: [不, 对]
    likelihood:
      template: "句子一：{text}\n句子二：{pair}\n这两句话的意思"
      words: [不同, 相同]
  published_source: PaddleNLP, dev, best of a grid
  published:
    bert-base: 74.63
    roberta-wwm: 74.60
    roberta-wwm-large: 76.00
    ernie: 74.84
    ernie3-medium: 73.37
    ernie3-base: 75.93
    ernie3-xbase: 76.16
    rbt3: 70.95

# PaddleNLP's best recipe for RoBERTa-wwm-ext.
data:
  max_length: 128
train:
  epochs: 3
  lr: 3e-5
  batch_size: 32
