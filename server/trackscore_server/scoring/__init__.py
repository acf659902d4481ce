"""Runs groups through their verifiers, with no gRPC in between."""
