task:
  name: tnews
  benchmark: clue
  source:
    archive: tnews_public
    folder: null
    sha256: 77c476e70cfe0b014a81b84c6e1db2142a8a2f52f4ae0a8216aa75e673933462
    origin: null
    mirror_md5: 38186ed0a751bc33e3ae0c1b59319777
    hub_config: tnews
  train:
  - train.json
  dev:
  - dev.json
  test_public: []
  splits: {}
  rows:
    train: 53360
    dev: 10000
  tests:
  - versions:
    - '1.1'
    file: test.json
    submission: tnews11_predict.json
    rows: 10000
    fingerprint: 648922453a583b1f
    ids: 7d99a727ec84a679
    first_id: '0'
    groups: null
  - versions:
    - '1.0'
    file: test1.0.json
    submission: tnews10_predict.json
    rows: 10000
    fingerprint: 9fd504d560eb6b57
    ids: 7d99a727ec84a679
    first_id: '0'
    groups: null
  reader: texts
  fields:
    text:
    - sentence
  slices: {}
  labels:
  - '100'
  - '101'
  - '102'
  - '103'
  - '104'
  - '106'
  - '107'
  - '108'
  - '109'
  - '110'
  - '112'
  - '113'
  - '114'
  - '115'
  - '116'
  answer: label
  answer_key: label
  text_ids: false
  typed_as: null
  metric: accuracy
  baselines: []
  heads: {}
  stale_names:
  - tnews_predict.json
  published:
    bert-base: 57.13
    roberta-wwm: 58.08
    roberta-wwm-large: 59.33
    ernie: 58.91
    ernie3-medium: 57.0
    ernie3-base: 58.26
    ernie3-xbase: 59.55
    rbt3: 55.53
  published_source: PaddleNLP, dev, best of a grid
model:
  name: bert-base
  path: google-bert/bert-base-chinese
  revision: null
  lower_case: null
  words: null
  num_layers: null
  dropout: null
  type: null
  trust_remote_code: false
head:
  name: classification
data:
  dir: data
  train_file: null
  dev_file: null
  test_file: null
  test_public_file: null
  encoding: null
  columns:
    id: null
    text: null
    pair: null
    label: null
    context: null
    question: null
    options: null
  split: null
  holdout: 0.1
  test_version: '1.1'
  max_length: 128
  to_simplified: false
  limit_train: null
  limit_dev: null
  limit_test: null
  limit_test_public: null
train:
  epochs: 3.0
  max_steps: null
  lr: 3.0e-05
  schedule: linear
  batch_size: 64
  warmup: 0.1
  weight_decay: 0.01
  adam_epsilon: 1.0e-08
  bias_correction: true
  max_grad_norm: 1.0
  precision: auto
  unpad: true
  compile: false
  cuda_graphs: false
  activation_checkpointing: false
  eval_every: null
  min_evaluations: 1
  patience: null
  max_tokens: null
  processes: null
  log_every: 10
  save_every: 500
  freeze: null
  class_weights: null
  layer_decay: 1.0
  label_smoothing: 0.0
  fgm: 0.0
  rdrop: 0.0
  ema: 0.0
  lora: 0
  teacher: null
  teacher_weight: 0.5
  temperature: 2.0
  tapt: 0.0
  tapt_lr: 0.0001
  transfer: null
tracker:
  name: none
  project: null
  group: null
submit:
  board: null
  output: null
  unofficial: false
  select: best
sweep:
  keep_weights: null
  grid: {}
tune:
  trials: 20
  space: {}
  prune: true
  storage: null
  name: null
loss: {}
optimizer: {}
schedule: {}
metrics: {}
methods: {}
variant: null
per_task: {}
seed: 42
output_dir: outputs
