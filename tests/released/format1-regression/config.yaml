task:
  name: stsb
  benchmark: glue-zh
  source:
    archive: stsb
    folder: null
    sha256: null
    origin: the STS-B files of github.com/zejunwang1/CSTS
    mirror_md5: null
    hub_config: null
  train:
  - sts-b-train.txt
  dev:
  - sts-b-dev.txt
  test_public:
  - sts-b-test.txt
  splits: {}
  rows:
    train: 5231
    dev: 1458
    test_public: 1361
  tests:
  - versions:
    - '1.0'
    - '1.1'
    file: sts-b-test.txt
    submission: stsb_predict.json
    rows: 1361
    fingerprint: 6a2c2f24b8ee3385
    ids: fbbaf4c4ebf0c284
    first_id: '0'
    groups: null
  reader: texts
  fields:
    text:
    - sentence1
    - '1'
    pair:
    - sentence2
    - '2'
    label:
    - score
    - '3'
  slices: {}
  labels: []
  answer: number
  answer_key: label
  text_ids: false
  typed_as: null
  metric: pearson
  baselines: []
  heads: {}
  stale_names: []
  published: {}
  published_source: ''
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
  name: regression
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
