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
  fingerprints:
    train_0: "13171cb6ee6a51aa"
    train_1: "9289607e3b8ca84b"
    train_2: "acd405d9aa46a101"
    train_3: "311040b837b40e25"
    train_4: "2e4568d452db6825"
    train_all: "e262de59020de61c"
    dev_0: "035b5725ddf8b2e9"
    dev_1: "e77c8a5529076064"
    dev_2: "41aa87543c7cff2a"
    dev_3: "4ec1027c33d75262"
    dev_4: "fc9da90b8b8ecc38"
    dev_all: "00ef8d9d8cc13b76"
    test_public: "aced969928a1215c"
  grouped_by: text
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
    likelihood:
      template: "{text}\n问：句中的“{pronoun}”指的是“{noun}”吗？\n答："
      words: [不是, 是的]
  stale_names: [cluewsc_predict.json]

# A usual recipe for few examples, not a tuned one.
data:
  max_length: 128
train:
  epochs: 10
  lr: 2e-5
  batch_size: 8

tune:
  ideas:
    prompt: {set: head=prompt, gain: 5}
  space:
    train:
      batch_size: choice(4, 8, 16)
