# python -m clue_ft task=tnews model=qwen3-0.6b head=likelihood train.epochs=0
# Qwen3 with 0.6 billion weights, which has a chat template.
name: qwen3-0.6b
path: Qwen/Qwen3-0.6B
