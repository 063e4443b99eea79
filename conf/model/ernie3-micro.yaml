# python -m clue_ft task=tnews model=ernie3-micro
# ERNIE 3.0, micro.
name: ernie3-micro
path: nghuyong/ernie-3.0-micro-zh
