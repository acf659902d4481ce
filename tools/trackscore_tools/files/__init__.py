"""Reads and writes files: text, records, Parquet and chats."""
