# @package _global_
# python -m clue_ft task=fewclue/csl
# FewCLUE's CSL: are these all true keywords of the paper's abstract?
defaults:
  - override /head: classification

task:
  name: fewclue/csl
  benchmark: fewclue
  source:
    archive: fewclue
    folder: csl
    origin: the datasets/ folder of github.com/CLUEbenchmark/FewCLUE
  train: ["train_{split}.json"]
  dev: ["dev_{split}.json"]
  test_public: [test_public.json]
  splits: {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", all: few_all}
  rows: {train: 32, dev: 32, train_all: 160, dev_all: 160, test_public: 2838}
  fingerprints:
    train_0: "786f42c3b4156f99"
    train_1: "78e83cad0229e782"
    train_2: "f141d03631575c89"
    train_3: "e608ce1bb9caeb4c"
    train_4: "f167745361bd3f3f"
    train_all: "f33c0825ee685e8d"
    dev_0: "e33bbc885b0db366"
    dev_1: "ae257477125cd181"
    dev_2: "c03d89534021f82e"
    dev_3: "5cf9c11602cfd384"
    dev_4: "c18e02c68930c4e9"
    dev_all: "1274ec42a02c0df2"
    test_public: "a2b63f0591a48b2f"
  grouped_by: pair
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: cslf_predict.json
      rows: 3000
      fingerprint: "c20a1c3119b31802"
      ids: "28b6a673b8826136"
      first_id: "1"
  reader: keywords
  text_names: [keywords, abstract]
  labels: ["0", "1"]
  metric: accuracy
  heads:
    prompt:
      template: "{text}{mask}是下文的关键词。{pair}"
      words: [不, 都]
    likelihood:
      template: "摘要：{pair}\n关键词：{text}\n这些关键词与摘要"
      words: [不符, 相符]
  stale_names: [csl_predict.json]

# A usual recipe for few examples, not a tuned one.
data:
  max_length: 256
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
