"""The rewards for answers in text: a choice, a sum or a phrase."""
