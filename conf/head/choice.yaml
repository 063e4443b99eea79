# One of several options, each scored in a sequence of its own.
name: choice
joint: true  # blanks that share candidates are decoded together, by optimal assignment
pooling: null  # cls (the model's own pooler, and the default), mean or max
module: null  # your own output layers: `head.module._target_`
