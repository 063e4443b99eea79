# python -m clue_ft task=tnews model=electra-base
# ELECTRA, base. Its authors advise train.lr=1e-4.
name: electra-base
path: hfl/chinese-electra-180g-base-discriminator
