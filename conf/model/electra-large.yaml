# python -m clue_ft task=tnews model=electra-large
# ELECTRA, large.
name: electra-large
path: hfl/chinese-electra-180g-large-discriminator
