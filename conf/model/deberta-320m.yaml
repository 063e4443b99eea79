# python -m clue_ft task=tnews model=deberta-320m
# Erlangshen DeBERTa-v2, 320M.
name: deberta-320m
path: IDEA-CCNL/Erlangshen-DeBERTa-v2-320M-Chinese
