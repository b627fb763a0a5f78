"""Runs applications on real Spring Boot, and compares what they do with what invcheck's models say.

`real` starts an application and logs its runs, `model` interprets the same runs, and `outcomes` says what must agree.
`sweep` does that for generated programs, and `cases` looks for the runs that break an application's invariants.
docs/testing.md has the commands.
"""
