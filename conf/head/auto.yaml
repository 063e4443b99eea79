# For task=custom: the head that the training file calls for.
name: auto
