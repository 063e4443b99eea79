# A number for a text or a pair of texts, learnt by squared error.
name: regression
center: null  # the model learns (number - center) / scale; 0 and 1, unless the task has others
scale: null
