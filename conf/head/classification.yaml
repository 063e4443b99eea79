# One label for a text or a pair of texts.
name: classification
