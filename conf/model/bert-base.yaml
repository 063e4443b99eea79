# python -m clue_ft task=tnews model=bert-base
# BERT-base, Chinese.
name: bert-base
path: google-bert/bert-base-chinese
