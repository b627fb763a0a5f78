"""Keyed tables: proofs for any number of rows, and by induction for any number of requests.

A column is an unknown function of the primary key, and a write changes it pointwise. What is said of all rows is
asserted only of the rows that the question mentions, and what cannot be expressed is left unconstrained. So every real
run is a model: "no" is a proof, while "yes" means nothing and is never shown.
"""
