# python -m clue_ft submit outputs --board fewclue
# One file for each task. `check` also takes a zip for the multi-split board under this name.
name: fewclue
test_version: "1.1"
tasks: [fewclue/eprstmt, fewclue/csldcp, fewclue/tnews, fewclue/iflytek, fewclue/ocnli, fewclue/bustm, fewclue/chid,
  fewclue/csl, fewclue/cluewsc]
by_split: fewclue-multi
outside_data: FewCLUE's contest forbids outside data in fine-tuning
