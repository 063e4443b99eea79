# python -m clue_ft experiment=quickstart
# Three heads on the first layers of bert-base-chinese, with the bundled samples, and then a zip.
defaults:
  - override /model: bert-base

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task: tnews,cmrc,c3

output_dir: outputs/quickstart
model:
  num_layers: 3
data:
  dir: bundled:samples
train:
  epochs: 4
  lr: 1e-4
  batch_size: 8
submit:
  board: clue1.1
  unofficial: true
