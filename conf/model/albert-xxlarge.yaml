# python -m clue_ft task=tnews model=albert-xxlarge
# ALBERT, xxlarge.
name: albert-xxlarge
path: voidful/albert_chinese_xxlarge
