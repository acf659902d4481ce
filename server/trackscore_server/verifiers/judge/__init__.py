"""The model that judges open answers and reads captions. docs/rewards/judge.md has the rules."""
