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
  fingerprints:
    train_0: "d5493cb1f59fef46"
    train_1: "b84b90acbccffada"
    train_2: "80b85ae16ecd68ce"
    train_3: "f5ba4b8e26e72ca6"
    train_4: "02bfd52cdd8cb6e4"
    train_all: "700bf16185e93807"
    dev_0: "200dc5dd6d220377"
    dev_1: "1fc37b07637248ea"
    dev_2: "591290e72ad660f3"
    dev_3: "d8e10dcd56ba27bf"
    dev_4: "1c800436181cd6b9"
    dev_all: "bba60e4410cafed5"
    test_public: "dff3fb1e081a1725"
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
    likelihood:
      template: "句子一：{text}\n句子二：{pair}\n这两句话的意思"
      words: [不同, 相同]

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
