# One label for a text or a pair of texts.
name: classification
pooling: null  # cls (the model's own pooler, and the default), mean or max
module: null  # your own output layers: `head.module._target_`
