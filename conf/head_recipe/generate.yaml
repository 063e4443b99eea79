# @package _global_
data:
  max_length: 1024  # a task's own is for a token a character; a decoder may need three, and a template besides
  to_simplified: false  # a decoder reads Traditional Chinese, and must answer in it
