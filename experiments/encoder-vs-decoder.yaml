# python -m clue_ft experiment=encoder-vs-decoder
# python -m clue_ft experiment=encoder-vs-decoder model=smollm2-135m head=likelihood train.epochs=0 head.shots=0,4
# python -m clue_ft report outputs/encoder-vs-decoder
# A fine-tuned encoder and a prompted decoder on the same three small tasks, in one table.
defaults:
  - override /model: bert-base

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task: fewclue/eprstmt,fewclue/bustm,fewclue/ocnli

per_task:
  fewclue/eprstmt: &all_splits
    data:
      split: all
  fewclue/bustm: *all_splits
  fewclue/ocnli: *all_splits

data:
  limit_test: 0
  limit_test_public: 0
train:
  epochs: 3
  eval_every: 100000
output_dir: outputs/encoder-vs-decoder
