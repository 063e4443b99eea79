"""Pretrained encoders: checkpoints, tokenizers, and the padding-free forward pass."""
