"""The tracking reward. docs/tracking-reward.md has the rules."""
