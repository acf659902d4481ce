"""A policy that reads pixels, trained on a CPU with rewards from trackscore.

See docs/guides/walkthrough.md.
"""
