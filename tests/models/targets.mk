.PHONY: example

# The server has an environment of its own, as it would beside any real trainer.
example: $(VENV) $(TRAINERS)
	.envs/trainers/bin/python -m examples.grpo --serve-with $(BIN)/trackscore $(EXAMPLE_ARGS)
