# python -m clue_ft experiment=clue11-fast model=bert-base
# clue11 with the heads for ChID and C3 that read a passage once, and not once for each option.
defaults:
  - clue11
  - _self_

per_task:
  chid:
    head:
      name: cloze
  c3:
    head:
      name: onepass
      joint: null  # a key of the choice head alone
