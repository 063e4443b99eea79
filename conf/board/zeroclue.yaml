# python -m clue_ft submit outputs --board zeroclue
# FewCLUE's test sets and file names, without any training.
name: zeroclue
test_version: "1.1"
tasks: [fewclue/eprstmt, fewclue/csldcp, fewclue/tnews, fewclue/iflytek, fewclue/ocnli, fewclue/bustm, fewclue/chid,
  fewclue/csl, fewclue/cluewsc]
untrained: true
