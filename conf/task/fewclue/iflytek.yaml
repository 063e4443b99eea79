# @package _global_
# python -m clue_ft task=fewclue/iflytek
# FewCLUE's IFLYTEK: the category of an app's description.
defaults:
  - override /head: classification

task:
  name: fewclue/iflytek
  benchmark: fewclue
  source:
    archive: fewclue
    folder: iflytek
    origin: the datasets/ folder of github.com/CLUEbenchmark/FewCLUE
  train: ["train_{split}.json"]
  dev: ["dev_{split}.json"]
  test_public: [test_public.json]
  splits: {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", all: few_all}
  rows: {train: 928, dev: 690, train_all: 3024, dev_all: 1373, test_public: 1749}
  fingerprints:
    train_0: "a3b1191ae279f374"
    train_1: "5e0fa3667eabcf9d"
    train_2: "ac6a20b5ff1ef571"
    train_3: "860816b77eb88724"
    train_4: "611c874850c7f9a5"
    train_all: "af4cc65840082d06"
    dev_0: "1c1c77c31b6f7da5"
    dev_1: "afadcf932dcd5498"
    dev_2: "5fcb507d36b6bd12"
    dev_3: "e540b6eb37c11225"
    dev_4: "8c2a226b56cb6f63"
    dev_all: "1b7e75fa14e1afcf"
    test_public: "b951b9a0579f3397"
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: iflytekf_predict.json
      rows: 2600
      fingerprint: "9404320d59d51a43"
      ids: "c23630ff7c949800"
      first_id: "0"
  reader: texts
  fields:
    text: [sentence]
  labels: ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15", "16", "17", "18",
    "19", "20", "21", "22", "23", "24", "25", "26", "27", "28", "29", "30", "31", "32", "33", "34", "35", "36", "37",
    "38", "39", "40", "41", "42", "43", "44", "45", "46", "47", "48", "49", "50", "51", "52", "53", "54", "55", "56",
    "57", "58", "59", "60", "61", "62", "63", "64", "65", "66", "67", "68", "69", "70", "71", "72", "73", "74", "75",
    "76", "77", "78", "79", "80", "81", "82", "83", "84", "85", "86", "87", "88", "89", "90", "91", "92", "93", "94",
    "95", "96", "97", "98", "99", "100", "101", "102", "103", "104", "105", "106", "107", "108", "109", "110", "111",
    "112", "113", "114", "115", "116", "117", "118"]
  metric: accuracy
  heads:
    prompt:
      template: "这是一款{mask}类软件。{text}"
      words: &words [打车, 导航, 上网, 租车, 同城, 快递, 婚庆, 家政, 公交, 政务, 社区, 赚钱, 魔幻, 仙侠, 卡牌, 空战, 射击,
        休闲, 动作, 竞技, 棋牌, 养成, 策略, 对战, 辅助, 约会, 通讯, 职场, 论坛, 婚恋, 情侣, 社交, 生活, 博客, 新闻,
        漫画, 小说, 技术, 教辅, 问答, 搞笑, 杂志, 百科, 影视, 求职, 兼职, 视频, 短片, 音乐, 直播, 电台, 唱歌, 成人,
        小学, 考试, 公考, 英语, 网课, 大学, 培训, 艺术, 外语, 旅游, 预订, 航空, 铁路, 酒店, 行程, 民宿, 出国, 工具,
        儿童, 母婴, 驾校, 违章, 汽车, 买车, 养车, 行车, 租房, 买房, 装修, 电子, 挂号, 养生, 医疗, 减肥, 美妆, 菜谱,
        餐饮, 体育, 健身, 支付, 保险, 股票, 贷款, 理财, 彩票, 记账, 银行, 美颜, 剪辑, 修图, 相机, 绘画, 二手, 电商,
        团购, 外卖, 票务, 超市, 购物, 笔记, 办公, 日程, 女性, 经营, 收款, 其他]
    likelihood:
      template: "应用简介：{text}\n这款应用的类别是"
      words: *words
  stale_names: [iflytek_predict.json]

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
