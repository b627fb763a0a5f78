"""Endpoints, and how a request reaches their parameters."""
