# python -m clue_ft task=tnews model=roberta-wwm
# RoBERTa-wwm-ext. Despite its name it is a BERT.
name: roberta-wwm
path: hfl/chinese-roberta-wwm-ext
