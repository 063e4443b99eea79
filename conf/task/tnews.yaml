# @package _global_
# python -m clue_ft task=tnews
# TNEWS: the section of a news title. Keywords are not used, since the 1.1 test set has none.
defaults:
  - override /head: classification

task:
  name: tnews
  source:
    archive: tnews_public
    sha256: 77c476e70cfe0b014a81b84c6e1db2142a8a2f52f4ae0a8216aa75e673933462
    mirror_md5: 38186ed0a751bc33e3ae0c1b59319777
    hub_config: tnews
  train: [train.json]
  dev: [dev.json]
  rows: {train: 53360, dev: 10000}
  fingerprints: {train: "2515e7036992b440", dev: "7c4fe29ff26e4ed2"}
  dev_in_train: 1099
  tests:
    - versions: ["1.1"]
      file: test.json
      submission: tnews11_predict.json
      rows: 10000
      fingerprint: "648922453a583b1f"
      ids: "7d99a727ec84a679"
      first_id: "0"
    - versions: ["1.0"]
      file: test1.0.json
      submission: tnews10_predict.json
      rows: 10000
      fingerprint: "9fd504d560eb6b57"
      ids: "7d99a727ec84a679"
      first_id: "0"
  reader: texts
  fields:
    text: [sentence]
  labels: ["100", "101", "102", "103", "104", "106", "107", "108", "109", "110", "112", "113", "114", "115", "116"]
  metric: accuracy
  heads:
    prompt:
      template: "下面是一则{mask}新闻：{text}"
      words: &words [故事, 文化, 娱乐, 体育, 财经, 房产, 汽车, 教育, 科技, 军事, 旅游, 国际, 股票, 农业, 游戏]
    likelihood:
      template: "标题：{text}\n这条新闻属于的栏目是"
      words: *words
  stale_names: [tnews_predict.json]
  published_source: PaddleNLP, dev, best of a grid
  published:
    bert-base: 57.13
    roberta-wwm: 58.08
    roberta-wwm-large: 59.33
    ernie: 58.91
    ernie3-medium: 57.00
    ernie3-base: 58.26
    ernie3-xbase: 59.55
    rbt3: 55.53

# PaddleNLP's best recipe for RoBERTa-wwm-ext.
data:
  max_length: 128
train:
  epochs: 3
  lr: 3e-5
  batch_size: 64

tune:
  ideas:
    rdrop: {set: train.rdrop=4 model.dropout=0.3, gain: 0.5, cost: 2}
