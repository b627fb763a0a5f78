"""The machine, the values that it holds, and how models plug into it."""
