# python -m clue_ft experiment=fewclue model=roberta-wwm
# Prompt fine-tuning on each of FewCLUE's nine tasks and six training sets, and then a zip for the multi-split board.
defaults:
  - override /head: prompt

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task: fewclue/eprstmt,fewclue/csldcp,fewclue/tnews,fewclue/iflytek,fewclue/ocnli,fewclue/bustm,fewclue/chid,fewclue/csl,fewclue/cluewsc
      data.split: 0,1,2,3,4,all

submit:
  board: fewclue-multi
