"""The field's own measures, as plain functions. They know nothing of rows or rewards."""
