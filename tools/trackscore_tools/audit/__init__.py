"""Finds what would spoil a run in a file of rows."""
