# @package _global_
# python -m clue_ft task=fewclue/ocnli
# FewCLUE's OCNLI: natural language inference.
defaults:
  - override /head: classification

task:
  name: fewclue/ocnli
  benchmark: fewclue
  source:
    archive: fewclue
    folder: ocnli
    origin: the datasets/ folder of github.com/CLUEbenchmark/FewCLUE
  train: ["train_{split}.json"]
  dev: ["dev_{split}.json"]
  test_public: [test_public.json]
  splits: {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", all: few_all}
  rows: {train: 32, dev: 32, train_all: 160, dev_all: 160, test_public: 2520}
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: ocnlif_predict.json
      rows: 3000
      fingerprint: "6f97d2524b5ba4d3"
      ids: "e2cc33c68f18ebf5"
      first_id: "0"
  reader: texts
  fields:
    text: [sentence1]
    pair: [sentence2]
  slices: {genre: genre, difficulty: level}
  labels: ["entailment", "neutral", "contradiction"]
  metric: accuracy
  heads:
    prompt:
      template: "{text}，{mask}，{pair}"
      words: [所以, 而且, 但是]
  stale_names: [ocnli_predict.json]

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
