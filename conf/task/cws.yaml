# @package _global_
# python -m clue_ft task=cws
# Word segmentation of UD Chinese GSDSimp.
defaults:
  - override /head: tagging

task:
  name: cws
  benchmark: glue-zh
  source:
    archive: ud_gsdsimp
    origin: the .conllu files of github.com/UniversalDependencies/UD_Chinese-GSDSimp
  train: [zh_gsdsimp-ud-train.conllu]
  dev: [zh_gsdsimp-ud-dev.conllu]
  test_public: [zh_gsdsimp-ud-test.conllu]
  rows: {train: 3997, dev: 500, test_public: 500}
  tests:
    - versions: ["1.0", "1.1"]
      file: zh_gsdsimp-ud-test.conllu
      submission: cws_predict.json
      rows: 500
      fingerprint: "f8d85dbf925b86df"
      ids: "6146c3e31b1e1ccc"
  reader: tagged
  fields:
    label: [word, label]
  labels: [word]
  answer: mentions
  metric: f1
  baselines: [jieba, dictionary]
  heads:
    tagging: {outside: false}

# A usual recipe for BERT-base, not a tuned one.
data:
  max_length: 256
train:
  epochs: 3
  lr: 5e-5
  batch_size: 16
