"""Reads and writes files: text, rows, Parquet, prompts and recordings."""
