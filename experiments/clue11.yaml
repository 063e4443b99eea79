# python -m clue_ft experiment=clue11 model=roberta-wwm
# The nine tasks of the CLUE 1.1 board, each with its own recipe, and then outputs/submit.zip.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task: afqmc,tnews,iflytek,ocnli,wsc,csl,cmrc,chid,c3

submit:
  board: clue1.1
