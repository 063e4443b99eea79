# Any number of labels for a text or a pair of texts.
name: multilabel
threshold: null  # the probability from which a label is given; by default the best on dev, or 0.5 without a dev set
pooling: null  # cls (the model's own pooler, and the default), mean or max
module: null  # your own output layers: `head.module._target_`
