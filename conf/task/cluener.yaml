# @package _global_
# python -m clue_ft task=cluener
# CLUENER2020: named entities of ten types.
defaults:
  - override /head: tagging

task:
  name: cluener
  benchmark: cluener
  source:
    archive: cluener_public
    sha256: 6dcc30e233034ecd91675182db690be187e61c5a3b5e96bf9f6b971ba8f132fa
  train: [train.json]
  dev: [dev.json]
  rows: {train: 10748, dev: 1343}
  fingerprints: {train: "c56171d0aaea6813", dev: "148f9c9ceccf00c8"}
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: cluener_predict.json
      rows: 1345
      fingerprint: "d5d59f0cdd549f7f"
      ids: "bef7c9fdfd96fae7"
      first_id: "0"
  reader: tagged
  labels: [address, book, company, game, government, movie, name, organization, position, scene]
  answer: mentions
  metric: macro_f1
  baselines: [dictionary]

# A usual recipe for BERT-base, not a tuned one.
data:
  max_length: 128
train:
  epochs: 4
  lr: 3e-5
  batch_size: 32
