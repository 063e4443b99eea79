# A number for a text or a pair of texts, learnt by squared error.
name: regression
center: null  # the model learns (number - center) / scale; 0, unless the task has another
scale: null  # 1, unless the task has another
pooling: null  # cls (the model's own pooler, and the default), mean or max
module: null  # your own output layers: `head.module._target_`
