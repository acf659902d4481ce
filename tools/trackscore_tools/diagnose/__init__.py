"""Finds out why a reward is low, by scoring the same rollouts under other readings. It changes no reward."""
