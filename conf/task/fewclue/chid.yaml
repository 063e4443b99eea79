# @package _global_
# python -m clue_ft task=fewclue/chid
# FewCLUE's ChID: choose the idiom for a blank, from seven.
defaults:
  - override /head: choice

task:
  name: fewclue/chid
  benchmark: fewclue
  source:
    archive: fewclue
    folder: chid
    origin: the datasets/ folder of github.com/CLUEbenchmark/FewCLUE
  train: ["train_{split}.json"]
  dev: ["dev_{split}.json"]
  test_public: [test_public.json]
  splits: {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", all: few_all}
  rows: {train: 42, dev: 42, train_all: 202, dev_all: 202, test_public: 2002}
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: chidf_predict.json
      rows: 2000
      fingerprint: "220b1b293db2ae3c"
      ids: "b91bfa3718e5c8f4"
      first_id: "3000"
  reader: one_blank
  answer: option
  answer_key: answer
  metric: accuracy
  heads:
    prompt: {name: cloze}  # the passage is its own template
  stale_names: [chid_predict.json]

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
