"""Says what code could do without running it, and accounts for all that the interpreter does not run.

What is not recognised must not count as harmless. So every file, write, annotation, bean and setting is modelled, known
to be harmless, or a gap.
"""
