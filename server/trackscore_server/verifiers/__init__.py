"""The rewards. Nothing here knows about gRPC or files."""
