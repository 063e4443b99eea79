# python -m clue_ft task=fewclue/eprstmt head=prompt model=bert-base train.epochs=0
# A label word for the blank of a template, scored by the pretrained masked-LM head. What is null comes from the task.
name: prompt
template: null  # with {text}, {mask}, and {pair} for a task of two texts
words: null  # one for each of task.labels, in that order; by default the labels themselves
calibrate: null  # subtract each word's score for an empty text; true, unless the task says otherwise
