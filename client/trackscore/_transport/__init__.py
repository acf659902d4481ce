"""Gets groups to workers and their results back, whatever fails on the way."""
