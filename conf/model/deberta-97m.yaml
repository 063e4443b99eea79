# python -m clue_ft task=tnews model=deberta-97m
# Erlangshen DeBERTa-v2, 97M.
name: deberta-97m
path: IDEA-CCNL/Erlangshen-DeBERTa-v2-97M-Chinese
