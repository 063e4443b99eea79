# @package _global_
# python -m clue_ft task=fewclue/ocnli
# FewCLUE's OCNLI: natural language inference.
defaults:
  - override /head: classification

task:
  name: fewclue/ocnli
  benchmark: fewclue
  source:
    archive: fewclue
    folder: ocnli
    origin: the datasets/ folder of github.com/CLUEbenchmark/FewCLUE
  train: ["train_{split}.json"]
  dev: ["dev_{split}.json"]
  test_public: [test_public.json]
  splits: {"0": "0", "1": "1", "2": "2", "3": "3", "4": "4", all: few_all}
  rows: {train: 32, dev: 32, train_all: 160, dev_all: 160, test_public: 2520}
  fingerprints:
    train_0: "579003e7a80f8276"
    train_1: "316b68e7a47af41d"
    train_2: "ef711c86104b0a2b"
    train_3: "55b40ad5adb6adc6"
    train_4: "1423348c59f5916e"
    train_all: "1f3290670faa5dad"
    dev_0: "e15b9005cc2ee3f7"
    dev_1: "01981a06d787661e"
    dev_2: "2c46094dc36e4dad"
    dev_3: "4bd10f37ffd9486c"
    dev_4: "b5f6cacf407f8975"
    dev_all: "00f7fb6f396819eb"
    test_public: "4a6a2c85a3930768"
  grouped_by: text
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: ocnlif_predict.json
      rows: 3000
      fingerprint: "6f97d2524b5ba4d3"
      ids: "e2cc33c68f18ebf5"
      first_id: "0"
  reader: texts
  fields:
    text: [sentence1]
    pair: [sentence2]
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
  stale_names: [ocnli_predict.json]

# A usual recipe for few examples, not a tuned one.
data:
  max_length: 128
train:
  epochs: 10
  lr: 2e-5
  batch_size: 8

tune:
  ideas:
    prompt: {set: head=prompt, gain: 5}
  space:
    train:
      batch_size: choice(4, 8, 16)
