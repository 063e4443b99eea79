# python -m clue_ft submit outputs --board clue1.0
# CLUE does not say whether this board's total counts OCNLI, so its file is packed and left out of our mean.
name: clue1.0
test_version: "1.0"
tasks: [afqmc, tnews, iflytek, cmnli, wsc, csl, cmrc, chid, c3]
optional: [ocnli]
