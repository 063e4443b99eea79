# python -m clue_ft task=tnews model=albert-xlarge
# ALBERT, xlarge.
name: albert-xlarge
path: voidful/albert_chinese_xlarge
