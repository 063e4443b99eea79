# @package _global_
# python -m clue_ft task=drcd
# DRCD: find the answer in a passage in Traditional Chinese. It is on no board.
defaults:
  - override /head: span

task:
  name: drcd
  source:
    archive: drcd_public
    sha256: f03a38bded37572e224b69b822794eca6218f9584afc0918bf8aa2bc77cf968d
    hub_config: drcd
  train: [train.json]
  dev: [dev.json]
  rows: {train: 26936, dev: 3524}
  fingerprints: {hub_test: "c24e8ed019a025ab"}
  tests:
    - versions: ["1.0", "1.1"]
      file: test.json
      submission: drcd_predict.json
      rows: 3493
      fingerprint: "09bf690748963bf3"
      ids: "a55c6eadce2c5571"
  reader: squad
  answer: text
  metric: em
  heads:
    likelihood: {name: generate}  # there are no options to score

# The recipe of CLUE's baseline.
data:
  max_length: 512
  to_simplified: true
train:
  epochs: 2
  lr: 3e-5
  batch_size: 32

tune:
  space:
    train:
      lr: tag(log, interval(1e-5, 5e-5))
      batch_size: choice(16, 24, 32)
