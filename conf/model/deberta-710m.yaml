# python -m clue_ft task=tnews model=deberta-710m
# Erlangshen DeBERTa-v2, 710M.
name: deberta-710m
path: IDEA-CCNL/Erlangshen-DeBERTa-v2-710M-Chinese
