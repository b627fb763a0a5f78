"""Makes a model easy to read: shrinks it, and finds the conditions that it needs."""
