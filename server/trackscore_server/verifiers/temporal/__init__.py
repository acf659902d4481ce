"""The reward for "when does this happen?". docs/rewards/temporal.md has the rules."""
