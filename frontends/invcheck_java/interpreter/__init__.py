"""Executes Java abstractly, and leaves behind the straight-line program that talks to the database.

Objects, collections and lambdas exist only at analysis time, and scalars are symbolic. Calls are inlined and loops
unrolled. There is one state: both arms of a branch run, each under its guard, and what they write is merged on reading.

The `Machine` holds that state, and the rest are functions over it. Each layer builds on those before it: `terms`,
`machine`, `conversions` and `objects`, `calls`, `expressions`, `statements`. Models of libraries go through `java`.
"""
