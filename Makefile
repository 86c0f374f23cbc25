PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
UV := $(BIN)/uv pip install --quiet --system-certs
DSTACK := dstack==0.22.5
WITH_LABS := $(filter 1,$(LABS))

MAKEFLAGS += --jobs=4
# uv compiles nothing, so each module is compiled when it is first imported, and must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: hello test check bench chaos docs labs lab-packages lab-downloads

hello: .venv/installed
	@$(BIN)/moorage apply -y -f examples/hello.dstack.yml

# Each lab's tests take a worker, which often waits.
test: check .venv/compiled $(if $(WITH_LABS),labs)
	@LABS=$(LABS) $(BIN)/pytest $(if $(WITH_LABS),--numprocesses=5) $(ARGS)

check: .venv/installed-dev
	@$(BIN)/ruff check --quiet .
	@$(BIN)/ruff format --check --quiet .
	@$(BIN)/mypy
	@$(BIN)/lint-imports --no-logo

bench: .venv/installed-bench labs .peer/server .peer/nginx
	@$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/installed-dev labs
	@$(BIN)/python -m tests.chaos $(ARGS)

docs: .venv/installed-dev
	@$(BIN)/python scripts/configuration_reference.py

labs: .peer/installed lab-packages lab-downloads
	@tests/lab/kube.sh install

lab-packages:
	@tests/lab/packages.sh

lab-downloads:
	@tests/lab/kube.sh fetch
	@tests/lab/slurm.sh fetch

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(PIP) uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(UV) --python .venv --constraint constraints.txt --editable '.[dev]'
	@touch .venv/installed $@

.venv/installed-bench: .venv/installed-dev
	$(UV) --python .venv --constraint constraints.txt --editable '.[bench]'
	@touch $@

# Once, rather than in every worker. A test that can't be collected is reported by the real run.
.venv/compiled: .venv/installed-dev
	@$(BIN)/pytest --collect-only -n0 >/dev/null || true
	@touch $@

# dstack is a peer to test and measure against. The tests need only its client.
.peer/installed: | $(BIN)/uv
	$(PYTHON) -m venv --without-pip .peer
	$(UV) --python .peer '$(DSTACK)'
	@touch $@

# With sentry-sdk 3 it schedules nothing.
.peer/server: .peer/installed
	$(UV) --python .peer --compile-bytecode '$(DSTACK)' 'dstack[server,kubernetes]' 'sentry-sdk<3'
	@touch $@

# For the proxy's benchmark. nginx is only unpacked, since its package would start a service.
.peer/nginx: | labs
	apt-get -qq update
	apt-get -qq install -y --no-install-recommends wrk >/dev/null
	cd "$$(mktemp -d)" && apt-get -qq -o APT::Sandbox::User=root download nginx && \
		dpkg-deb -x nginx_*.deb . && install usr/sbin/nginx "$(CURDIR)/$@" && rm -r "$$PWD"
