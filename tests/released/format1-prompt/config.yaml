task:
  name: afqmc
  benchmark: clue
  source:
    archive: afqmc_public
    folder: null
    sha256: 5a4cb1556b833010c329fa2ad2207d9e98fc94071b7e474015e9dd7c385db4dc
    origin: null
    mirror_md5: 3377b559bb4e61d03a35282550902ca0
    hub_config: afqmc
  train:
  - train.json
  dev:
  - dev.json
  test_public: []
  splits: {}
  rows:
    train: 34334
    dev: 4316
  tests:
  - versions:
    - '1.0'
    - '1.1'
    file: test.json
    submission: afqmc_predict.json
    rows: 3861
    fingerprint: 5c3faa8bcb7bdb73
    ids: 56c1f3e50da98650
    first_id: '0'
    groups: null
  reader: texts
  fields:
    text:
    - sentence1
    pair:
    - sentence2
  slices: {}
  labels:
  - '0'
  - '1'
  answer: label
  answer_key: label
  text_ids: false
  typed_as: null
  metric: accuracy
  baselines: []
  heads: {}
  stale_names: []
  published:
    bert-base: 74.63
    roberta-wwm: 74.6
    roberta-wwm-large: 76.0
    ernie: 74.84
    ernie3-medium: 73.37
    ernie3-base: 75.93
    ernie3-xbase: 76.16
    rbt3: 70.95
  published_source: PaddleNLP, dev, best of a grid
model:
  name: tiny
  path: tiny
  revision: null
  lower_case: null
  words: null
  num_layers: 1
  dropout: null
  trust_remote_code: false
head:
  name: prompt
  template: '{text}？{mask}，{pair}'
  words:
  - 不
  - 学习
data:
  dir: data
  train_file: null
  dev_file: null
  test_file: null
  test_public_file: null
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
  limit_test: 0
  limit_test_public: null
train:
  epochs: 3.0
  max_steps: null
  lr: 0.01
  batch_size: 8
  warmup: 0.1
  weight_decay: 0.01
  adam_epsilon: 1.0e-08
  bias_correction: true
  max_grad_norm: 1.0
  precision: auto
  unpad: true
  compile: false
  activation_checkpointing: false
  eval_every: null
  min_evaluations: 1
  patience: null
  max_tokens: null
  processes: null
  log_every: 10
  save_every: 500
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
per_task: {}
seed: 42
output_dir: outputs
