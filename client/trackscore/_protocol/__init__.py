"""What a client and a server must agree on, beyond the schema."""

VERSION = "0.3.0"
