task:
  name: wsc
  benchmark: clue
  source:
    archive: cluewsc2020_public
    folder: null
    sha256: ebe5f357b19392d601be401b2fd4246983f534809a078eab7bda1de418fb3ffe
    origin: null
    mirror_md5: 2e387e20e93eeab0ffaded5b0d2dfd3d
    hub_config: cluewsc2020
  train:
  - train.json
  dev:
  - dev.json
  test_public: []
  splits: {}
  rows:
    train: 1244
    dev: 304
  fingerprints:
    train: 758ec3a32a29ceb9
    dev: 4511fb21e1d99d0a
  dev_in_train: 0
  grouped_by: text
  tests:
  - versions:
    - '1.1'
    file: test.json
    submission: cluewsc11_predict.json
    rows: 2574
    fingerprint: b92692ccb67672f5
    ids: 957d200cad1aeece
    first_id: '0'
    groups: null
  - versions:
    - '1.0'
    file: test1.0.json
    submission: cluewsc10_predict.json
    rows: 290
    fingerprint: 20d4253bfed51ee0
    ids: 6497969d0cfc3eab
    first_id: '1'
    groups: null
  reader: coreference
  reader_plugin:
    section: {}
    splits: []
    code: null
  fields: {}
  slices: {}
  text_names: []
  layout: null
  unused_columns: {}
  labels:
  - 'false'
  - 'true'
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
  - wsc_predict.json
  - cluewsc_predict.json
  - cluewsc2020_predict.json
  published:
    bert-base: 81.91
    roberta-wwm: 88.49
    roberta-wwm-large: 90.79
    ernie: 85.2
    ernie3-medium: 79.28
    ernie3-base: 86.18
    ernie3-xbase: 88.82
    rbt3: 67.11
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
  epochs: 50.0
  max_steps: null
  stop_at: null
  lr: 3.0e-05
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
