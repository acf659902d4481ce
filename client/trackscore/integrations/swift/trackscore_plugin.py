"""The file for ms-swift's `--external_plugins`. It gives `--reward_funcs` the name `trackscore`."""

from swift.rewards import orms

from trackscore.integrations.swift import Trackscore

orms["trackscore"] = Trackscore
