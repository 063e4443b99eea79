# python -m clue_ft task=tnews model=ernie3-base
# ERNIE 3.0, base.
name: ernie3-base
path: nghuyong/ernie-3.0-base-zh
