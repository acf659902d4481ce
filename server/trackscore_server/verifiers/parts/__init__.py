"""Several rewards on one answer. docs/rewards/parts.md has the rules."""
