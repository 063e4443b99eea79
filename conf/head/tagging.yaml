# Entities or words, from a tag for each character.
name: tagging
outside: null  # whether a character may lie outside every mention; true, unless the task says otherwise
module: null  # your own output layers: `head.module._target_`
