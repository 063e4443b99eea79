# python -m clue_ft task=tnews model=xlnet-mid
# XLNet, mid.
name: xlnet-mid
path: hfl/chinese-xlnet-mid
