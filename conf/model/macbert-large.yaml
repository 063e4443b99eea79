# python -m clue_ft task=tnews model=macbert-large
# MacBERT, large.
name: macbert-large
path: hfl/chinese-macbert-large
