# python -m clue_ft task=tnews model=bert-multilingual
# Multilingual BERT, cased.
name: bert-multilingual
path: google-bert/bert-base-multilingual-cased
