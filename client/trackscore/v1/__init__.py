"""The messages and stubs generated from protos/trackscore/v1."""
