# python -m clue_ft task=tnews model=ernie3-xbase
# ERNIE 3.0, xbase.
name: ernie3-xbase
path: nghuyong/ernie-3.0-xbase-zh
