# python -m clue_ft task=tnews model=lert-large
# LERT, large.
name: lert-large
path: hfl/chinese-lert-large
