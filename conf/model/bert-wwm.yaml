# python -m clue_ft task=tnews model=bert-wwm
# BERT-wwm-ext.
name: bert-wwm
path: hfl/chinese-bert-wwm-ext
