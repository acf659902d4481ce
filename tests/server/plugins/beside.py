"""A file that a plug-in imports from its own folder."""

MOST_WORDS = 3
