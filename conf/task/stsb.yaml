# @package _global_
# python -m clue_ft task=stsb
# Chinese STS-B: how alike are two sentences, from 0 to 5?
defaults:
  - override /head: regression

task:
  name: stsb
  benchmark: glue-zh
  source:
    archive: stsb
    origin: the STS-B files of github.com/zejunwang1/CSTS
  train: [sts-b-train.txt]
  dev: [sts-b-dev.txt]
  test_public: [sts-b-test.txt]
  rows: {train: 5231, dev: 1458, test_public: 1361}
  fingerprints: {train: "1c26d2a4dcdbfccf", dev: "c7976c0707f84c1e", test_public: "e521ba1d6585e557"}
  dev_in_train: 13
  tests:
    - versions: ["1.0", "1.1"]
      file: sts-b-test.txt
      submission: stsb_predict.json
      rows: 1361
      fingerprint: "6a2c2f24b8ee3385"
      ids: "fbbaf4c4ebf0c284"
      first_id: "0"
  reader: texts
  fields:  # the files have no header, so their columns go by number
    text: [sentence1, "1"]
    pair: [sentence2, "2"]
    label: [score, "3"]
  answer: number
  metric: pearson

# A usual recipe for BERT-base, not a tuned one.
data:
  max_length: 128
train:
  epochs: 3
  lr: 3e-5
  batch_size: 32
