"""JPQL, derived queries and paging."""
