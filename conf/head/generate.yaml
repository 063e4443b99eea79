# python -m clue_ft task=cmrc head=generate model=qwen3-0.6b train.epochs=0
# A decoder writes the answer to a question, greedily.
name: generate
max_new_tokens: 64  # the longest answer
template: null  # the text before the answer, with {context} and {question}; by default the task's
shots: 0  # demonstrations before each example, drawn from train by `seed`
chat: false  # use the tokenizer's chat template
