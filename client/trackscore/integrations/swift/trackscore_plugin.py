"""The file for ms-swift's `--external_plugins`. It gives `--reward_funcs` trackscore's names."""

from swift.rewards import orms

from trackscore.integrations.swift import reward_classes

orms.update(reward_classes())
