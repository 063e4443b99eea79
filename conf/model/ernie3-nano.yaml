# python -m clue_ft task=tnews model=ernie3-nano
# ERNIE 3.0, nano.
name: ernie3-nano
path: nghuyong/ernie-3.0-nano-zh
