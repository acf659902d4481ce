"""The reward for "when does this happen?". docs/temporal.md has the rules."""
