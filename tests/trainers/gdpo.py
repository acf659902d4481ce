"""GDPO's advantages, worked out plainly, to hold each trainer's to."""

import numpy as np


def gdpo_advantages(parts_by_group, weights):
    """From each rollout's rewards by part, with None for a part that its row lacks."""
    summed = []
    for group in parts_by_group:
        rewards = np.nan_to_num(np.array(group, float))
        summed += list((rewards - rewards.mean(0)) / (rewards.std(0, ddof=1) + 1e-9) @ weights)
    return list((summed - np.mean(summed)) / np.std(summed, ddof=1))
