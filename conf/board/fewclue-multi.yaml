# python -m clue_ft submit outputs --board fewclue-multi
# Six files for each task, one from each training set.
name: fewclue-multi
test_version: "1.1"
tasks: [fewclue/eprstmt, fewclue/csldcp, fewclue/tnews, fewclue/iflytek, fewclue/ocnli, fewclue/bustm, fewclue/chid,
  fewclue/csl, fewclue/cluewsc]
splits: ["0", "1", "2", "3", "4", all]
outside_data: FewCLUE's contest forbids outside data in fine-tuning
