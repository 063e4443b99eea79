# python -m clue_ft task=tnews model=roberta-wwm-large
# RoBERTa-wwm-ext-large.
name: roberta-wwm-large
path: hfl/chinese-roberta-wwm-ext-large
