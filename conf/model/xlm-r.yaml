# python -m clue_ft task=tnews model=xlm-r
# XLM-R base.
name: xlm-r
path: FacebookAI/xlm-roberta-base
