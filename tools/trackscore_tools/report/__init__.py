"""Shows what a policy did, on one page."""
