"""The reward for sums and expressions, which the `math` and `numeric` verifiers give."""
