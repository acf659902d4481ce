"""Adapters for trainers. Import the one you need: none is loaded here."""
