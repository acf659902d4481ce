"""Valid rows as the data tools see them, and the answers that need no model."""
