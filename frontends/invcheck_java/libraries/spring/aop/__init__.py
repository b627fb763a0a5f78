"""Code that Spring runs around a method: aspects, filters, interceptors and validation."""
