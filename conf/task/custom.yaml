# @package _global_
# python -m clue_ft task=custom data.train_file=评论.csv
# Your own data. Its kind, columns, labels and metric are found in the training file.
defaults:
  - override /head: auto

task:
  name: custom
  benchmark: own
  tests:
    - versions: ["1.0", "1.1"]
      file: ""
      submission: custom_predict.json
  reader: auto
  metric: auto

# Short texts are not padded, so a generous length costs them nothing.
data:
  max_length: 512
train:
  epochs: 3
  lr: 3e-5
  batch_size: 16
