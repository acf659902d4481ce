"""The reward for boxed answers that are symbolically equivalent to the gold."""
