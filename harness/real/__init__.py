"""The real thing: a JVM, a database, and an application that runs on them. Nothing here imports invcheck."""
