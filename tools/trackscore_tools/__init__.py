"""What a person runs: the `trackscore` command, and the tools behind it."""
