"""Protobuf drops the fields that it does not know, so an older server could score a row by other rules.

Each result therefore says which revision of the schema its server has, and the client checks it.
"""

SCHEMA_REVISION = 3
