# python -m clue_ft task=tnews model=ernie3-mini
# ERNIE 3.0, mini.
name: ernie3-mini
path: nghuyong/ernie-3.0-mini-zh
