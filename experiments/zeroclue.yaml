# python -m clue_ft experiment=zeroclue model=bert-base
# FewCLUE's nine tasks without any training, and then outputs/submit.zip.
defaults:
  - override /head: prompt

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task: fewclue/eprstmt,fewclue/csldcp,fewclue/tnews,fewclue/iflytek,fewclue/ocnli,fewclue/bustm,fewclue/chid,fewclue/csl,fewclue/cluewsc

train:
  epochs: 0
submit:
  board: zeroclue
