STACK := .envs/stack/.installed
STACK_PROGRAMS := .envs/stack-programs/.installed
STACK_WHEELS := .envs/stack-wheels/.installed
STACK_BASE := .envs/stack-base/.installed
STACK_NODE := examples/typescript/node_modules/.installed

.PHONY: test-stack stack-tools check-breaking baseline soak

# Needs the Debian packages of tests/stack/install-tools. The files spend much of their time waiting, and
# each has a network of its own, so they run side by side, the slowest first.
STACK_FILES := $(patsubst tests/stack/test_%.py,%,$(wildcard tests/stack/test_*.py))
test-stack: stack-tools
	$(MAKE) --jobs=3 --keep-going --output-sync --no-print-directory \
		$(addprefix test-stack-,image ray proxy $(filter-out image ray proxy,$(STACK_FILES)))

# One file, as in `make test-stack-ray`.
test-stack-%: stack-tools
	.envs/stack/bin/pytest tests/stack/test_$*.py $(PYTEST_ARGS)

test-stack-image: $(STACK_BASE)

stack-tools: $(STACK) $(STACK_PROGRAMS) $(STACK_WHEELS) $(STACK_NODE)

# As in `make soak SOAK_ARGS="--rollouts 10000000"`. `make test` runs a tiny one.
soak: .venv/.dev-installed
	$(BIN)/python -m tests.soak $(SOAK_ARGS)

check-breaking: .venv/.dev-installed
	$(BIN)/buf breaking --against protos/baseline.binpb

# Run it at a release, so that what the release added is protected too.
baseline: check-breaking
	$(BIN)/buf build --exclude-source-info --output protos/baseline.binpb

$(STACK): pyproject.toml constraints.txt tests/stack/requirements.txt
	$(PYTHON) -m venv .envs/stack
	.envs/stack/bin/pip install --quiet --no-compile -c constraints.txt -r tests/stack/requirements.txt -e ".[ray]"
	touch $@

$(STACK_PROGRAMS):
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge docker-compose grpcurl
	touch $@

# The tests have no network, so the Dockerfile's pip installs from these.
$(STACK_WHEELS): $(STACK)
	.envs/stack/bin/pip wheel --quiet --wheel-dir $(@D) -c constraints.txt hatchling ".[service]"
	rm $(@D)/trackscore-*.whl
	touch $@

# The image's test reaches no registry, so Debian with its Python 3.11 stands in for the base image. Needs root.
$(STACK_BASE):
	rm -rf $(@D) && mkdir -p $(@D)
	unshare --mount debootstrap --variant=minbase --include=python3-pip,python-is-python3 bookworm $(@D)/root >$(@D)/log
	rm -rf $(addprefix $(@D)/root/,var/cache/apt var/lib/apt/lists usr/share/doc usr/share/locale)
	touch $@

$(STACK_NODE): examples/typescript/package.json
	cd examples/typescript && npm install --silent --no-audit --no-fund
	touch $@
