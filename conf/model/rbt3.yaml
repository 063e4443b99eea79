# python -m clue_ft task=tnews model=rbt3
# Three layers of RoBERTa-wwm-ext, trained on.
name: rbt3
path: hfl/rbt3
