# python -m clue_ft task=tnews model=albert-tiny
# ALBERT, tiny.
name: albert-tiny
path: voidful/albert_chinese_tiny
