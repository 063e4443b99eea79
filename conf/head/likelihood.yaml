# python -m clue_ft task=tnews head=likelihood model=qwen3-0.6b train.epochs=0
# A decoder scores each label's words, or each option, as the continuation of a template.
name: likelihood
words: null  # one text for each of task.labels, in that order; by default the task's, or the labels themselves
scoring: sum  # sum: the continuation's log-probability; mean: per token; whole: minus the mean loss of the whole text
calibrate: false  # subtract each continuation's score after the template with empty fields
template: null  # the text before the answer, with {text} and {pair}, or {passage}, {question} and {options}; by default the task's
shots: 0  # demonstrations before each example, drawn from train by `seed`
chat: false  # use the tokenizer's chat template
