# python -m clue_ft task=tnews model=rbtl3
# Three layers of RoBERTa-wwm-ext-large, trained on.
name: rbtl3
path: hfl/rbtl3
