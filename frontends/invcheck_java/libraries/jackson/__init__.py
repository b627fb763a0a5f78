"""JSON: what becomes of an object on its way to another service."""
