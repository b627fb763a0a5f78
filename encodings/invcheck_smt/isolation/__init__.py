"""The order of a run's steps, and what each database lets concurrent transactions see and do."""
