"""Files in and out: rows, rollouts and what is made from them."""
