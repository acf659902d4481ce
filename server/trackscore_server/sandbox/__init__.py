"""Killable processes, for work that can hang or use up memory."""
