"""Terms, and the solver that decides them. Nothing here knows of databases."""
