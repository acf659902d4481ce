"""The ways in which credits add up to a reward, one module each."""

from trackscore_server.verifiers.tracks.rules.base import Rule
from trackscore_server.verifiers.tracks.rules.gym import Gym
from trackscore_server.verifiers.tracks.rules.idf1 import Idf1
from trackscore_server.verifiers.tracks.rules.viou import Viou

__all__ = ["RULES", "Rule"]

RULES: dict[str, type[Rule]] = {"gym": Gym, "idf1": Idf1, "viou": Viou}
