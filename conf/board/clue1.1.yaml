# python -m clue_ft submit outputs --board clue1.1
name: clue1.1
test_version: "1.1"
tasks: [afqmc, tnews, iflytek, ocnli, wsc, csl, cmrc, chid, c3]
