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
  fingerprints:
    train_0: "156c08eb1c035585"
    train_1: "d23644d9101ec4af"
    train_2: "532a825f6bfee87d"
    train_3: "f8e579a18574edc0"
    train_4: "a3f0c22ffc46db84"
    train_all: "89db3dad0b10c0dd"
    dev_0: "022255a0649b2f4b"
    dev_1: "14d84c9ea6e0c6d4"
    dev_2: "63b6ac44c89a0234"
    dev_3: "a3c53ec3f0576aa8"
    dev_4: "246ef929577dd1c9"
    dev_all: "01199a98d59b8419"
    test_public: "29a53b912aed371b"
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
  ideas:
    cloze: {set: head=cloze, gain: 5}
  space:
    train:
      batch_size: choice(4, 8, 16)
