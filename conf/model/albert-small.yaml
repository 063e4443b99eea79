# python -m clue_ft task=tnews model=albert-small
# ALBERT, small.
name: albert-small
path: voidful/albert_chinese_small
