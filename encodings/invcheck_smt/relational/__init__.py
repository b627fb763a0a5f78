"""Tables, queries and writes over symbolic rows, for one statement at a time."""
