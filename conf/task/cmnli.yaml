# @package _global_
# python -m clue_ft task=cmnli
# CMNLI: natural language inference on translated text. Only the 1.0 board scores it.
defaults:
  - override /head: classification

task:
  name: cmnli
  source:
    archive: cmnli_public
    sha256: 3a3f3b1d3d27134cf11e585156f07fa050bd0a0836821c02696af0dbaa14513b
    mirror_md5: e0e8caefd9b3491220c18b466233f2ff
    hub_config: cmnli
  train: [train.json]
  dev: [dev.json]
  rows: {train: 391783, dev: 12241}
  fingerprints: {dev: "ef3e79c9ff1d2f25"}
  grouped_by: text
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: cmnli_predict.json
      rows: 13880
      fingerprint: "9e4d8c96e27f1e9e"
      ids: "946862e9c66108fa"
      first_id: "0"
  reader: texts
  fields:
    text: [sentence1, premise]
    pair: [sentence2, hypothesis]
    id: [id, index]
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
  published_source: PaddleNLP, dev, best of a grid
  published:
    bert-base: 80.97
    roberta-wwm: 81.11
    roberta-wwm-large: 83.88
    ernie: 81.68
    ernie3-medium: 80.64
    ernie3-base: 83.02
    ernie3-xbase: 84.40
    rbt3: 76.20

# PaddleNLP's best recipe for RoBERTa-wwm-ext.
data:
  max_length: 128
train:
  epochs: 2
  lr: 3e-5
  batch_size: 32
