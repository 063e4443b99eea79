# python -m clue_ft experiment=clue11-fast model=bert-base
# clue11 with the cloze head for ChID, which reads a blank once and not once for each candidate.
defaults:
  - clue11
  - _self_

per_task:
  chid:
    head:
      name: cloze
