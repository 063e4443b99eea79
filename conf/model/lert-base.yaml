# python -m clue_ft task=tnews model=lert-base
# LERT, base.
name: lert-base
path: hfl/chinese-lert-base
