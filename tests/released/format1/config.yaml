task:
  name: ocnli
  source:
    archive: ocnli_public
    sha256: 672220f457c07cda3e673c20dfc2079803451c3cf3893e7b90ceea3203236e74
    mirror_md5: acb426f6f3345076c6ce79239e7bc307
    hub_config: ocnli
  train:
  - train.50k.json
  dev:
  - dev.json
  rows:
    train: 50437
    dev: 2950
  tests:
  - versions:
    - '1.0'
    - '1.1'
    file: test.json
    submission: ocnli_50k_predict.json
    rows: 3000
    fingerprint: 6f97d2524b5ba4d3
    ids: e2cc33c68f18ebf5
    first_id: '0'
    groups: null
  reader: texts
  fields:
    text:
    - sentence1
    - premise
    pair:
    - sentence2
    - hypothesis
    id:
    - id
    - index
  labels:
  - entailment
  - neutral
  - contradiction
  answer: label
  metric: accuracy
  stale_names:
  - ocnli_predict.json
  - OCNLI_50k.json
  published:
    bert-base: 75.22
    roberta-wwm: 76.92
    roberta-wwm-large: 78.81
    ernie: 76.58
    ernie3-medium: 76.88
    ernie3-base: 80.1
    ernie3-xbase: 81.73
    rbt3: 70.71
  published_source: PaddleNLP, dev, best of a grid
model:
  name: tiny
  path: tiny
  revision: null
  lower_case: null
  num_layers: null
  dropout: null
  trust_remote_code: false
head:
  name: classification
data:
  dir: data
  train_file: null
  dev_file: null
  test_file: null
  test_version: '1.1'
  max_length: 40
  to_simplified: false
  limit_train: null
  limit_dev: null
  limit_test: null
train:
  epochs: 20.0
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
  patience: null
  max_tokens: null
  processes: null
  log_every: 10
  save_every: 500
tracker:
  name: none
submit:
  board: null
  output: null
  unofficial: false
per_task: {}
seed: 42
output_dir: outputs
