task:
  name: ocnli
  benchmark: clue
  source:
    archive: ocnli_public
    folder: null
    sha256: 672220f457c07cda3e673c20dfc2079803451c3cf3893e7b90ceea3203236e74
    origin: null
    mirror_md5: acb426f6f3345076c6ce79239e7bc307
    hub_config: ocnli
  train:
  - train.50k.json
  dev:
  - dev.json
  test_public: []
  splits: {}
  rows:
    train: 50437
    dev: 2950
  fingerprints:
    train: 37ed93b6ff5bbe55
    dev: 2ceee5f9a23fb008
  dev_in_train: 0
  grouped_by: text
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
  reader_plugin:
    section: {}
    splits: []
    code: null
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
  slices:
    genre: genre
    difficulty: level
  text_names:
  - premise
  - hypothesis
  layout: null
  unused_columns: {}
  labels:
  - entailment
  - neutral
  - contradiction
  answer: label
  answer_key: label
  text_ids: false
  typed_as: null
  offsets: null
  separator: null
  unanswerable: null
  metric: accuracy
  baselines: []
  heads: {}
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
  name: bert-base
  path: google-bert/bert-base-chinese
  revision: null
  tokenizer: null
  lower_case: null
  words: null
  add_tokens: null
  num_layers: null
  dropout: null
  type: null
  trust_remote_code: false
  as_is: false
head:
  name: classification
data:
  dir: data
  train_file: null
  dev_file: null
  test_file: null
  test_public_file: null
  unlabeled_file: null
  encoding: null
  header: null
  delimiter: null
  quotes: null
  sheet: null
  rules: 2
  columns:
    id: null
    text: null
    pair: null
    label: null
    labels: null
    context: null
    question: null
    options: null
    ignore: null
  split: null
  holdout: 0.1
  reserve: 0.0
  folds: null
  fold: null
  train_on_dev: false
  test_version: '1.1'
  max_length: 128
  to_simplified: false
  limit_train: null
  limit_dev: null
  limit_test: null
  limit_test_public: null
  limit_unlabeled: null
train:
  epochs: 5.0
  max_steps: null
  stop_at: null
  lr: 2.0e-05
  head_lr: null
  schedule: linear
  batch_size: 32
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
  micro_batch_size: null
  processes: null
  shard: false
  log_every: 10
  save_minutes: 3.0
  save_every: null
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
  auxiliary: null
  task_temperature: 1.0
  task_weights: {}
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
  jobs_per_gpu: 1
  grid: {}
tune:
  trials: 20
  budget: null
  ideas: {}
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
if_stale: stop
