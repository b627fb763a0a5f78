"""`invcheck deadlines`: whether time-outs, retries, breakers and leases fit together."""
