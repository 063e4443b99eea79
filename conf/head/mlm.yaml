# More pretraining on the task's training text. train.tapt runs it as a first stage.
name: mlm
share: 0.15  # the share of a text's tokens, masked in whole words
