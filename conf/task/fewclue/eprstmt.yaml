# @package _global_
# python -m clue_ft task=fewclue/eprstmt
# FewCLUE's EPRSTMT: is a product review positive?
defaults:
  - override /head: classification

task:
  name: fewclue/eprstmt
  benchmark: fewclue
  source:
    archive: fewclue
    folder: eprstmt
    origin: the datasets/ folder of github.com/CLUEbenchmark/FewCLUE
  train: ["train_{split}.json"]
  dev: ["dev_{split}.json"]
  test_public: [test_public.json]
  splits: {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", all: few_all}
  rows: {train: 32, dev: 32, train_all: 160, dev_all: 160, test_public: 610}
  fingerprints:
    train_0: "d9e76bebd3f3a4f5"
    train_1: "1dc52da66a5488d7"
    train_2: "c388c6b0aefa036c"
    train_3: "3bb15e858731bcfb"
    train_4: "79d5a23ecbb5355f"
    train_all: "0c6c3200a7fdedd5"
    dev_0: "3b614fc570cf129f"
    dev_1: "66deacae244074ca"
    dev_2: "241bcfffcca1fa92"
    dev_3: "440fc3ec7e0575d6"
    dev_4: "c6b4dba3475b5e71"
    dev_all: "71965a75a15a0bb5"
    test_public: "d025f01486cc7147"
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: eprstmt_predict.json
      rows: 753
      fingerprint: "39467f8a1eee5dea"
      ids: "10e3ce8091b206d2"
  reader: texts
  fields:
    text: [sentence]
  labels: ["Negative", "Positive"]
  metric: accuracy
  heads:
    prompt:
      template: "{mask}满意。{text}"
      words: [不, 很]
    likelihood:
      template: "评论：{text}\n这是一条"
      words: [差评, 好评]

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
