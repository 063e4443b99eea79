# Test scores that `clue-ft report` shows below yours. Published dev scores are in each task's file.
rows:
  - model: bert-base
    split: test 1.0
    source: the READMEs of CLUE and OCNLI
    scores: {afqmc: 73.70, tnews: 56.58, iflytek: 60.29, cmnli: 79.69, ocnli: 72.2, wsc: 62.0, csl: 80.36,
             cmrc: 71.60, chid: 82.04, c3: 64.50}
  - model: roberta-wwm
    split: test 1.0
    source: the READMEs of CLUE and OCNLI
    scores: {afqmc: 74.04, tnews: 56.94, iflytek: 60.31, cmnli: 80.51, wsc: 67.8, csl: 81.0,
             cmrc: 75.20, chid: 83.62, c3: 66.50}
  - model: human
    split: test
    source: the CLUE 1.1 leaderboard for AFQMC and the mean, NLP-progress for CMRC, and FewCLUE's README for the rest
    scores: {afqmc: 81.0, tnews: 71.0, ocnli: 90.3, wsc: 98.0, csl: 84.0, cmrc: 92.4, chid: 87.1}
    boards: {clue1.1: 86.678}
  - model: roberta-wwm, fine-tuned
    split: test_public
    source: &fewclue the READMEs of FewCLUE and of Fengshenbang-LM's UniMC
    scores: {fewclue/eprstmt: 65.4, fewclue/csldcp: 35.5, fewclue/tnews: 49.0, fewclue/iflytek: 32.8,
             fewclue/ocnli: 33.0, fewclue/bustm: 60.7, fewclue/chid: 14.9, fewclue/csl: 50.0, fewclue/cluewsc: 55.6}
    boards: {fewclue: 44.1, fewclue-multi: 44.1}
  - model: roberta-wwm, PET
    split: test_public
    source: *fewclue
    scores: {fewclue/eprstmt: 86.7, fewclue/csldcp: 51.7, fewclue/tnews: 54.5, fewclue/iflytek: 46.0,
             fewclue/ocnli: 44.0, fewclue/bustm: 56.0, fewclue/chid: 61.2, fewclue/csl: 59.4, fewclue/cluewsc: 57.5}
    boards: {fewclue: 57.44, fewclue-multi: 57.44}
  - model: roberta-wwm, zero-shot
    split: test_public
    source: *fewclue
    scores: {fewclue/eprstmt: 85.2, fewclue/csldcp: 12.6, fewclue/tnews: 25.3, fewclue/iflytek: 27.7,
             fewclue/ocnli: 40.3, fewclue/bustm: 50.6, fewclue/chid: 57.6, fewclue/csl: 52.2, fewclue/cluewsc: 50.0}
    boards: {fewclue: 44.61, fewclue-multi: 44.61, zeroclue: 44.61}
