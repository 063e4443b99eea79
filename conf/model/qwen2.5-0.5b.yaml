# python -m clue_ft task=tnews model=qwen2.5-0.5b head=likelihood train.epochs=0
# Qwen2.5 with 0.5 billion weights, pretrained only.
name: qwen2.5-0.5b
path: Qwen/Qwen2.5-0.5B
