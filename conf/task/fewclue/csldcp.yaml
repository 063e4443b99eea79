# @package _global_
# python -m clue_ft task=fewclue/csldcp
# FewCLUE's CSLDCP: the subject of a paper's abstract.
defaults:
  - override /head: classification

task:
  name: fewclue/csldcp
  benchmark: fewclue
  source:
    archive: fewclue
    folder: csldcp
    origin: the datasets/ folder of github.com/CLUEbenchmark/FewCLUE
  train: ["train_{split}.json"]
  dev: ["dev_{split}.json"]
  test_public: [test_public.json]
  splits: {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", all: few_all}
  rows: {train: 536, dev: 536, train_all: 2036, dev_all: 2068, test_public: 1784}
  fingerprints:
    train_0: "edf5b7da3792a3e8"
    train_1: "6b57d5b0a6865de3"
    train_2: "80d7e69cced10cc2"
    train_3: "5f63b80225dc8206"
    train_4: "3100a03f8b38b4bf"
    train_all: "b788cc1a57e75a48"
    dev_0: "07ebb59003e20054"
    dev_1: "e50ff5f74068c828"
    dev_2: "53b6e3c9b9c35a2a"
    dev_3: "da6d9842f53c877f"
    dev_4: "c3a2cdd06a76edf1"
    dev_all: "3d62617f14953a89"
    test_public: "2519962238f03811"
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: csldcp_predict.json
      rows: 2999
      fingerprint: "92672ef10d382498"
      ids: "8b7b1710cef2f74d"
  reader: texts
  fields:
    text: [content]
  labels: ["中医学/中药学", "中国语言文学", "交通运输工程", "体育学", "作物学", "信息与通信工程", "光学工程",
    "公共卫生与预防医学", "公共管理", "兵器科学与技术", "军事学", "农业工程", "农业资源利用", "农林经济管理",
    "冶金工程", "力学", "动力工程及工程热物理", "化学/化学工程与技术", "历史学", "口腔医学", "哲学", "园艺学",
    "图书馆、情报与档案管理", "土木工程", "地球物理学", "地理学", "地质学/地质资源与地质工程", "基础医学/临床医学",
    "大气科学", "天文学", "工商管理", "应用经济学", "建筑学", "心理学", "控制科学与工程", "政治学", "教育学", "数学",
    "新闻传播学", "机械工程", "材料科学与工程", "林学/林业工程", "核科学与技术", "植物保护", "民族学", "水产",
    "水利工程", "法学", "测绘科学与技术", "海洋科学", "物理学", "环境科学与工程", "理论经济学",
    "生物学/生物科学与工程", "电子科学与技术", "电气工程", "畜牧学/兽医学", "石油与天然气工程", "矿业工程", "社会学",
    "纺织科学与工程", "航空宇航科学与技术", "船舶与海洋工程", "艺术学", "药学", "计算机科学与技术", "食品科学与工程"]
  metric: accuracy
  heads:
    prompt:
      template: "{mask}学研究：{text}"
      words: [中医, 文学, 交通, 体育, 作物, 通信, 光学, 卫生, 行政, 武器, 军事, 农机, 土壤, 农村, 冶金, 力学, 动力,
        化学, 历史, 口腔, 哲学, 园艺, 档案, 土木, 地震, 地理, 地质, 临床, 气象, 天文, 企业, 金融, 建筑, 心理, 控制,
        政治, 教育, 数学, 新闻, 机械, 材料, 林业, 核能, 害虫, 民族, 水产, 水利, 法律, 测绘, 海洋, 物理, 环境, 经济,
        生物, 电子, 电力, 畜牧, 石油, 矿业, 社会, 纺织, 航空, 船舶, 艺术, 药物, 软件, 食品]
    likelihood:
      template: "论文摘要：{text}\n这篇论文所属的学科是"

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
