# python -m clue_ft task=tnews model=smollm2-135m head=likelihood train.epochs=0
# SmolLM2, instruction-tuned. It knows little Chinese, and is small enough for a CPU.
name: smollm2-135m
path: HuggingFaceTB/SmolLM2-135M-Instruct
