"""MyBatis-Plus: the statements that it writes for a mapper from the mapper's entity class.

A service or a chain calls its mapper, a mapper builds a script from the entity and a wrapper, and the script runs in
MyBatis's session like any other.
"""
