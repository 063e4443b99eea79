# @package _global_
# python -m clue_ft task=csl
# CSL: are these all true keywords of the paper's abstract?
defaults:
  - override /head: classification

task:
  name: csl
  source:
    archive: csl_public
    sha256: 795d1a2e475d59acad8236f6c5baba7a0b43d3e0508cb60f15ffbc76d5f437c4
    mirror_md5: 394a2ccbf6ddd7e331be4d5d7798f0f6
    hub_config: csl
  train: [train.json]
  dev: [dev.json]
  rows: {train: 20000, dev: 3000}
  fingerprints: {train: "14b690dab7437922", dev: "91a8ca6f65dfb4a0"}
  grouped_by: pair
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: csl_predict.json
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
  published_source: PaddleNLP, dev, best of a grid
  published:
    bert-base: 81.90
    roberta-wwm: 80.77
    roberta-wwm-large: 83.67
    ernie: 82.77
    ernie3-medium: 81.60
    ernie3-base: 82.63
    ernie3-xbase: 83.60
    rbt3: 76.63

# PaddleNLP's best recipe for RoBERTa-wwm-ext.
data:
  max_length: 256
train:
  epochs: 5
  lr: 2e-5
  batch_size: 32
