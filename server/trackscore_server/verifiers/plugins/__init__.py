"""Rewards that users write themselves, as plain functions."""
