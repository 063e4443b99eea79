# An answer cut from the context. Lengths are in tokens, and the values are those of CLUE's baseline.
name: span
window_step: 128  # from one window's start to the next, and at most half a window; not the overlap, which tokenizers call `stride`
max_question_length: 64  # a longer question is truncated, as is one of over half the sequence
max_answer_length: 50  # the longest span that is predicted
unanswerable: null  # whether it may predict that there is no answer; as `task.unanswerable` says
module: null  # your own output layers: `head.module._target_`
