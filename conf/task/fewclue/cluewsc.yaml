# @package _global_
# python -m clue_ft task=fewclue/cluewsc
# FewCLUE's CLUEWSC: does the pronoun refer to the noun?
defaults:
  - override /head: classification

task:
  name: fewclue/cluewsc
  benchmark: fewclue
  source:
    archive: fewclue
    folder: cluewsc
    origin: the datasets/ folder of github.com/CLUEbenchmark/FewCLUE
  train: ["train_{split}.json"]
  dev: ["dev_{split}.json"]
  test_public: [test_public.json]
  splits: {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", all: few_all}
  rows: {train: 32, dev: 32, train_all: 160, dev_all: 159, test_public: 976}
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: cluewscf_predict.json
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
  stale_names: [cluewsc_predict.json]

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
