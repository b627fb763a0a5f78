"""The IR under construction: its expressions, the conditions of its paths, and the last tidying."""
