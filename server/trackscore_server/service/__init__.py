"""The gRPC service, and the processes that run it."""
