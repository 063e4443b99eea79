# python -m clue_ft experiment=clue11-strong model=roberta-wwm-large
# clue11 with each task's best-supported additions, three seeds, and a zip of the ensembles.
# docs/methods.md says what each choice rests on.
defaults:
  - clue11
  - _self_

hydra:
  sweeper:
    params:
      seed: 1,2,3

per_task:
  ocnli:
    train: {transfer: cmnli, fgm: 0.02}
  cmrc:
    train: {transfer: drcd}
  tnews: &rdrop
    train: {rdrop: 4}
    model: {dropout: 0.3}
  iflytek: *rdrop

submit:
  select: ensemble
