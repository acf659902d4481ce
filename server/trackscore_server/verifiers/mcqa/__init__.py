"""The reward for multiple-choice questions."""
