# An answer cut from the context. Lengths are in tokens, and the values are those of CLUE's baseline.
name: span
window_step: 128  # from one window's start to the next; not the overlap, which tokenizers call `stride`
max_question_length: 64
max_answer_length: 50
module: null  # your own output layers: head.module._target_
