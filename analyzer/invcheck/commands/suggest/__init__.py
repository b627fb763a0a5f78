"""Changes that remove a violation, and decompositions that have none. Each is analyzed before it is shown."""
