# python -m clue_ft task=tnews model=xlnet-base
# XLNet, base.
name: xlnet-base
path: hfl/chinese-xlnet-base
