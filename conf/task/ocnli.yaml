# @package _global_
# python -m clue_ft task=ocnli
# OCNLI: natural language inference on text written in Chinese.
defaults:
  - override /head: classification

task:
  name: ocnli
  source:
    archive: ocnli_public
    sha256: 672220f457c07cda3e673c20dfc2079803451c3cf3893e7b90ceea3203236e74
    mirror_md5: acb426f6f3345076c6ce79239e7bc307
    hub_config: ocnli
  train: [train.50k.json]
  dev: [dev.json]
  rows: {train: 50437, dev: 2950}
  fingerprints: {train: "37ed93b6ff5bbe55", dev: "2ceee5f9a23fb008"}
  grouped_by: text
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: ocnli_50k_predict.json
      rows: 3000
      fingerprint: "6f97d2524b5ba4d3"
      ids: "e2cc33c68f18ebf5"
      first_id: "0"
  reader: texts
  fields:
    text: [sentence1, premise]
    pair: [sentence2, hypothesis]
    id: [id, index]
  slices: {genre: genre, difficulty: level}
  text_names: [premise, hypothesis]
  labels: ["entailment", "neutral", "contradiction"]
  metric: accuracy
  heads:
    prompt:
      template: "{text}，{mask}，{pair}"
      words: [所以, 而且, 但是]
    likelihood:
      template: "前提：{text}\n说法：{pair}\n根据前提，这个说法"
      words: [一定成立, 无法判断, 不能成立]
  stale_names: [ocnli_predict.json, OCNLI_50k.json]
  published_source: PaddleNLP, dev, best of a grid
  published:
    bert-base: 75.22
    roberta-wwm: 76.92
    roberta-wwm-large: 78.81
    ernie: 76.58
    ernie3-medium: 76.88
    ernie3-base: 80.10
    ernie3-xbase: 81.73
    rbt3: 70.71

# PaddleNLP's best recipe for RoBERTa-wwm-ext.
data:
  max_length: 128
train:
  epochs: 5
  lr: 2e-5
  batch_size: 32

tune:
  ideas:
    cmnli: {set: train.transfer=cmnli, gain: 0.8}
