"""Task heads. A head turns examples into features, defines the loss, and turns logits into scores."""
