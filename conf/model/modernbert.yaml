# python -m clue_ft task=tnews model=modernbert
# A Chinese ModernBERT, with a BPE vocabulary.
name: modernbert
path: qihoo360/Zhinao-ChineseModernBert
