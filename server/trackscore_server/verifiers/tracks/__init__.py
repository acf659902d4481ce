"""The tracking reward. docs/rewards/tracking.md has the rules."""
