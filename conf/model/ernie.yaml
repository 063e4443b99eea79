# python -m clue_ft task=tnews model=ernie
# ERNIE 1.0 base.
name: ernie
path: nghuyong/ernie-1.0-base-zh
