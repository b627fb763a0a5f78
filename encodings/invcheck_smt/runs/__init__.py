"""Encodes all the runs of some requests as one formula, and reads a model back as a witness."""
