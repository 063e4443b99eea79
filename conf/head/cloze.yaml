# python -m clue_ft task=chid head=cloze model=bert-base
# Blanks filled by the pretrained masked-LM head, in one pass for all candidates.
name: cloze
joint: true  # blanks that share candidates are decoded together, by optimal assignment
