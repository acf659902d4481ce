"""Stores scored groups in a folder. Whatever goes wrong there, scoring goes on."""
