"""What the commands other than `analyze` do, each under its own name."""
