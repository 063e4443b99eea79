# python -m clue_ft task=tnews model=macbert-base
# MacBERT, base.
name: macbert-base
path: hfl/chinese-macbert-base
