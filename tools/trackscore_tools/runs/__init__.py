"""The rollouts of a run: scoring a file of them, and their statistics."""
