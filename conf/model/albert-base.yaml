# python -m clue_ft task=tnews model=albert-base
# ALBERT, base.
name: albert-base
path: voidful/albert_chinese_base
