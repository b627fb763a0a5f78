"""Java 21 source text to a syntax tree."""
