# python -m clue_ft task=tnews model=lert-small
# LERT, small.
name: lert-small
path: hfl/chinese-lert-small
