TRAINERS := .envs/trainers/.installed
SWIFT := .envs/swift/.installed
GYM := .envs/gym/.installed
GYM_SERVER := deploy/nemo-gym/resources_servers/trackscore
ISOLATED := TRACKSCORE_TEST_SERVER_PYTHON=$(CURDIR)/$(BIN)/python $(BIN)/python tests/trainers/isolated.py

.PHONY: test-trainers test-torch-trainers test-swift test-nemo-gym bench-trainers

# These tests also run programs in the main environment, such as the benchmarks, which need psutil.
test-trainers: .venv/.dev-installed
	$(MAKE) --no-print-directory --jobs=2 --output-sync=target test-torch-trainers test-nemo-gym test-swift

test-torch-trainers: .venv/.dev-installed $(TRAINERS)
	$(ISOLATED) .envs/trainers/bin/pytest tests/trainers --ignore-glob='*nemo_gym*' --ignore-glob='*test_swift*' $(PYTEST_ARGS)

test-swift: .venv/.dev-installed $(SWIFT)
	$(ISOLATED) .envs/swift/bin/python -m pytest tests/trainers/test_swift.py $(PYTEST_ARGS)

test-nemo-gym: .venv/.dev-installed $(GYM)
	$(ISOLATED) .envs/gym/bin/pytest $(wildcard tests/trainers/test_nemo_gym*.py) $(PYTEST_ARGS)

bench-trainers: .venv/.dev-installed $(GYM)
	$(ISOLATED) $(BIN)/python -m benchmarks.adapters --gym-python .envs/gym/bin/python $(BENCH_ARGS)

# Each list is complete, so nothing is resolved: verl and OpenRLHF would bring in packages that need a GPU.
# torch goes first and with its dependencies, which differ between its CPU and CUDA builds.
$(TRAINERS): tests/trainers/requirements.txt
	$(PYTHON) -m venv --clear .envs/trainers
	.envs/trainers/bin/pip install --quiet --no-compile -c $< torch
	.envs/trainers/bin/pip install --quiet --no-compile --no-deps -r $< -e .
	touch $@

# ms-swift needs an older TRL and `datasets`. Its environment has those, and finds the rest in the one above.
$(SWIFT): tests/trainers/requirements-swift.txt $(TRAINERS)
	$(PYTHON) -m venv --clear .envs/swift
	.envs/swift/bin/pip install --quiet --no-compile --no-deps -r $<
	echo "import site; site.addsitedir('$$(echo $(CURDIR)/.envs/trainers/lib/*/site-packages)')" \
		> "$$(echo .envs/swift/lib/*/site-packages)/trainers.pth"
	touch $@

# The client is installed as Gym installs it: from the server's folder, through Gym's filter.
$(GYM): tests/trainers/requirements-gym.txt $(GYM_SERVER)/requirements.txt
	rm -rf .envs/gym
	micromamba create --quiet --yes --prefix $(CURDIR)/.envs/gym --channel conda-forge python=3.13.14 pip
	.envs/gym/bin/pip install --quiet --no-compile --no-deps -r $<
	cd $(GYM_SERVER) && grep -v -F '../..' requirements.txt | $(CURDIR)/.envs/gym/bin/pip install --quiet -r /dev/stdin
	touch $@
