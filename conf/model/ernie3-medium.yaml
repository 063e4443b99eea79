# python -m clue_ft task=tnews model=ernie3-medium
# ERNIE 3.0, medium.
name: ernie3-medium
path: nghuyong/ernie-3.0-medium-zh
