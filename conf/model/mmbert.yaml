# python -m clue_ft task=tnews model=mmbert
# mmBERT, a multilingual ModernBERT.
name: mmbert
path: jhu-clsp/mmBERT-base
