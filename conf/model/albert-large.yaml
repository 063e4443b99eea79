# python -m clue_ft task=tnews model=albert-large
# ALBERT, large.
name: albert-large
path: voidful/albert_chinese_large
