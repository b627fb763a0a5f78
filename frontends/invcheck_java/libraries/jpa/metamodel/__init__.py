"""How entity classes map to tables."""
