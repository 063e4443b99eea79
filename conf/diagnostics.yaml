# python -m clue_ft predict RUN --diagnostics
# CLUE's diagnostics set, which an NLI run predicts. CLUE names no file for it, so the name below follows its general rule.
name: diagnostics
source:
  archive: clue_diagnostics_public
  sha256: 56b52e70c195686557a966c6064c9bdc4dece1de8c89551f89ad046637e9a7c4
  hub_config: diagnostics
tests:
  - versions: ["1.0", "1.1"]
    file: diagnostics_test.json
    submission: diagnostics_predict.json
    rows: 514
reader: texts
fields:
  text: [premise, sentence1]
  pair: [hypothesis, sentence2]
  id: [index, id]
labels: ["entailment", "neutral", "contradiction"]
