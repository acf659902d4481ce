MODELS := .envs/models/.installed
SMOLVLM := HuggingFaceTB/SmolVLM2-256M-Video-Instruct
SMOLLM := HuggingFaceTB/SmolLM2-360M-Instruct
JUDGE ?= $(SMOLLM)
DOWNLOAD := HF_HUB_DISABLE_TELEMETRY=1 .envs/models/bin/hf download --quiet --exclude 'onnx/*' --exclude 'runs/*'

.PHONY: example study try-judge test-models test-example test-walkthrough

# The server has an environment of its own, as it would beside any real trainer.
example: $(VENV) $(MODELS)
	.envs/models/bin/python -m examples.grpo --trackscore $(BIN)/trackscore $(EXAMPLE_ARGS)

study: $(VENV) $(MODELS)
	.envs/models/bin/python -m examples.grpo.study --trackscore $(BIN)/trackscore $(STUDY_ARGS)

# The model is fetched first, since the script has only loopback.
try-judge: $(VENV) $(MODELS)
	$(DOWNLOAD) $(JUDGE)
	$(ISOLATED) .envs/models/bin/python -m tests.models.judging $(JUDGE)

test-models: $(VENV) $(MODELS)
	$(MAKE) --no-print-directory --jobs=2 --output-sync=target test-example test-walkthrough

test-example: $(VENV) $(MODELS)
	$(DOWNLOAD) $(SMOLLM)
	$(ISOLATED) .envs/models/bin/pytest tests/models/test_example.py tests/models/test_judge.py $(PYTEST_ARGS)

# The model is fetched first. The tests then have only loopback, where the page's ports are free.
test-walkthrough: $(VENV) $(MODELS)
	$(DOWNLOAD) $(SMOLVLM)
	$(DOWNLOAD) --exclude '*.pt' facebook/sam2.1-hiera-tiny
	$(ISOLATED) .envs/models/bin/pytest tests/models --ignore=tests/models/test_example.py --ignore=tests/models/test_judge.py $(PYTEST_ARGS)

# torch goes first and with its dependencies, which differ between its CPU and CUDA builds.
$(MODELS): tests/models/requirements.txt
	$(PYTHON) -m venv --clear .envs/models
	.envs/models/bin/pip install --quiet --no-compile -c $< torch
	.envs/models/bin/pip install --quiet --no-compile --no-deps -r $< -e .
	touch $@
