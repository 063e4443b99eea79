"""Training methods. Each is a `Method`, as a user's own is; docs/methods.md has their definitions."""
