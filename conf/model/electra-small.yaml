# python -m clue_ft task=tnews model=electra-small
# ELECTRA, small. Its authors advise train.lr=3e-4.
name: electra-small
path: hfl/chinese-electra-180g-small-discriminator
