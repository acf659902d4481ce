"""Serves a recording or a rollout file to a browser, and follows it as it grows."""
