# @package _global_
# A task's own length is for an encoder's token a character. A decoder may need three, and a template besides.
data:
  max_length: 1024
