"""Makes training rows from annotated videos and from question sets."""
