"""Finding, checking and running pretrained encoders."""
