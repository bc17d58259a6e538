# Every target sets up what it needs. That takes Python 3.11 or later, make, patch and npm.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)

# Tests spend much of their time waiting for other processes, so it takes four of them to keep two cores busy.
PYTEST := $(BIN)/pytest -n 4 --dist worksteal

PACKAGES := kovan $(wildcard */kovan_*/)

# `make bench-NAME` runs bench/GROUP/NAME.py, with ARGS as its arguments.
BENCH_FILES := $(filter-out bench/peer/% bench/integrations/%,$(wildcard bench/*/*.py)) $(wildcard bench/integrations/r[au]*.py)
BENCHMARKS := $(addprefix bench-,$(basename $(notdir $(BENCH_FILES))))

.PHONY: example setup lint test coverage test262 dist lock peer interop interop-runner interop-broker interop-drivers interop-integrations interop-ai interop-chat interop-triggers bench $(BENCHMARKS)
.NOTPARALLEL:

example: setup
	@$(BIN)/kovan run examples/two-languages.json

# The dependencies get their bytecode while the sandbox is built, which leaves a core idle at times.
$(VENV)/.installed: pyproject.toml requirements-dev.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-deps --no-compile --require-hashes -r requirements-dev.txt
	@echo "Building the JavaScript sandbox. The first time takes a few minutes."
	nice $(BIN)/python -m compileall -qq -x 'site-packages/.*/tests/' $(VENV)/lib & \
		$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable . && wait
	touch $@

# Under PYTHONDONTWRITEBYTECODE, each of the thousand processes that the tests start would compile kovan anew.
setup: $(VENV)/.installed
	@$(BIN)/python -m kovan_sandboxes.javascript.build
	@$(BIN)/python -m compileall -q -x /dist/ $(PACKAGES)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST)

# kovan_sandboxes is left out: its processes start with no environment and are killed, so they leave no figures.
coverage: setup
	$(PYTEST) --cov --cov-report=term:skip-covered $(ARGS)

# The JavaScript standard's own tests, from a checkout of tc39/test262 outside the project: make test262 SUITE=FOLDER
test262: setup
	$(BIN)/python -m tests.test262.run $(SUITE) $(ARGS)

# A wheel and a source distribution, in dist/.
dist: setup
	$(BIN)/hatchling build

# Run it after changing dependencies in pyproject.toml. ARGS=--upgrade also moves those that are locked.
lock:
	test -x $(BIN)/uv || $(MAKE) $(VENV)/.installed
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate \
		--extra all --group dev pyproject.toml -o requirements-dev.txt $(ARGS)

# The targets below need a real n8n, which `make peer` installs in PEER_DIR, a folder outside the project.
peer:
	bench/peer/install-n8n

interop: interop-runner interop-broker interop-drivers interop-integrations interop-ai interop-chat interop-triggers

# n8n's agents with their tools, memory and vector store, under kovan serve.
interop-ai: setup
	$(BIN)/python -m bench.peer.check_ai $(ARGS)

# n8n's triggers and send-and-wait nodes under `kovan serve`, against mocks and real servers.
interop-triggers: setup
	$(BIN)/python -m bench.peer.check_triggers $(ARGS)

# The recorded cases of n8n's vendor, community and AI nodes, against a mock of every vendor.
interop-integrations: setup
	$(BIN)/python -m bench.integrations.check_cases $(ARGS)

# Chats and MCP servers with n8n's agents and tools, beside a live n8n.
interop-chat: setup
	$(BIN)/python -m bench.peer.check_chat

# n8n's database and mail nodes, confined, against real servers.
interop-drivers: setup
	$(BIN)/python -m bench.peer.check_drivers $(ARGS)

# The recorded cases on n8n, with kovan as its only runner.
interop-runner: setup
	$(BIN)/python -m bench.peer.check_runner $(ARGS)

# The recorded cases on n8n's JavaScript runner, attached to kovan's broker.
interop-broker: setup
	$(BIN)/python -m bench.peer.check_broker $(ARGS)

# Side by side with n8n: tasks, webhooks and single runs.
bench: bench-race bench-race_webhooks bench-race_run

$(BENCHMARKS): bench-%: setup
	$(BIN)/python -m $(subst /,.,$(basename $(filter %/$*.py,$(BENCH_FILES)))) $(ARGS)
