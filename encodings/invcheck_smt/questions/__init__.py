"""What the search asks about the runs of some requests."""
