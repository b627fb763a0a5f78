"""A typed builder for the SQL that an object mapper sends: `nodes` to build it, and `printing` to spell it."""
