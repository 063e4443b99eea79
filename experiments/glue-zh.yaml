# python -m clue_ft experiment=glue-zh model=roberta-wwm
# The six tasks of the glue-zh board. `clue-ft report outputs --board glue-zh` then gives their mean.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task: chnsenticorp,stsb,cws,pos,cmnli,cmrc
