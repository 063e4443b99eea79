# @package _global_
# python -m clue_ft task=fewclue/bustm
# FewCLUE's BUSTM: do two short requests to an assistant mean the same?
defaults:
  - override /head: classification

task:
  name: fewclue/bustm
  benchmark: fewclue
  source:
    archive: fewclue
    folder: bustm
    origin: the datasets/ folder of github.com/CLUEbenchmark/FewCLUE
  train: ["train_{split}.json"]
  dev: ["dev_{split}.json"]
  test_public: [test_public.json]
  splits: {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", all: few_all}
  rows: {train: 32, dev: 32, train_all: 160, dev_all: 160, test_public: 1772}
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: bustm_predict.json
      rows: 2000
      fingerprint: "a5eb4a1480af4c7a"
      ids: "b91bfa3718e5c8f4"
      first_id: "3000"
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

# A usual recipe for few examples, not a tuned one.
data:
  max_length: 128
train:
  epochs: 10
  lr: 2e-5
  batch_size: 8

tune:
  space:
    train:
      batch_size: choice(4, 8, 16)
