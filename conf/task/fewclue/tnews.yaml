# @package _global_
# python -m clue_ft task=fewclue/tnews
# FewCLUE's TNEWS: the section of a news title.
defaults:
  - override /head: classification

task:
  name: fewclue/tnews
  benchmark: fewclue
  source:
    archive: fewclue
    folder: tnews
    origin: the datasets/ folder of github.com/CLUEbenchmark/FewCLUE
  train: ["train_{split}.json"]
  dev: ["dev_{split}.json"]
  test_public: [test_public.json]
  splits: {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", all: few_all}
  rows: {train: 240, dev: 240, train_all: 1185, dev_all: 1098, test_public: 2010}
  fingerprints:
    train_0: "57edd303a0993f35"
    train_1: "dc7aa9e29cf8031a"
    train_2: "9ff6652ad26c63c0"
    train_3: "74ec925d4ef91e7f"
    train_4: "84721cb53fda38a5"
    train_all: "e31207dd12cc3358"
    dev_0: "681d143a06209b66"
    dev_1: "35a635e2e31df24e"
    dev_2: "c8c66387c87c1a44"
    dev_3: "535cd013d0412cfc"
    dev_4: "ec7af9c3caa55872"
    dev_all: "e73ec210d275d270"
    test_public: "79821d3e3d6e400a"
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: tnewsf_predict.json
      rows: 1500
      fingerprint: "78c70c7732d464dc"
      ids: "db4d61b3884f4ea3"
      first_id: "0"
  reader: texts
  fields:
    text: [sentence]
  text_ids: true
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

# A usual recipe for few examples, not a tuned one.
data:
  max_length: 128
train:
  epochs: 10
  lr: 2e-5
  batch_size: 16

tune:
  ideas:
    prompt: {set: head=prompt, gain: 5}
