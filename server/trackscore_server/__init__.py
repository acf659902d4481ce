"""The trackscore server, its verifiers, the data tools and the command line."""
