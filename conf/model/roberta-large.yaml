# python -m clue_ft task=tnews model=roberta-large
# The hub's nearest to the CLUE paper's RoBERTa-large, which was pretrained on 256 tokens at most.
name: roberta-large
path: clue/roberta_chinese_large
type: bert  # as its model card says, whatever its config.json does
