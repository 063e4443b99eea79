# @package _global_
# python -m clue_ft task=chnsenticorp
# ChnSentiCorp: is a review of a hotel, a laptop or a book positive?
defaults:
  - override /head: classification

task:
  name: chnsenticorp
  benchmark: glue-zh
  source:
    archive: chnsenticorp
    origin: datasets/chnsenticorp/ of github.com/dbiir/UER-py
  train: [train.tsv]
  dev: [dev.tsv]
  test_public: [test.tsv]
  rows: {train: 9600, dev: 1200, test_public: 1200}
  fingerprints: {train: "3cf553d82a40917a", dev: "fd63c76ea9da368d", test_public: "7332f926de4cb338"}
  dev_in_train: 338
  tests:
    - versions: ["1.0", "1.1"]
      file: test.tsv
      submission: chnsenticorp_predict.json
      rows: 1200
      fingerprint: "9dde5c7876642719"
      ids: "b08078ed25457350"
      first_id: "0"
  reader: texts
  fields:
    text: [text_a]
  labels: ["0", "1"]
  metric: accuracy
  heads:
    prompt:
      template: "{mask}满意。{text}"
      words: [不, 很]
    likelihood:
      template: "评论：{text}\n这是一条"
      words: [差评, 好评]

# A usual recipe for BERT-base, not a tuned one.
data:
  max_length: 256
train:
  epochs: 3
  lr: 2e-5
  batch_size: 32
