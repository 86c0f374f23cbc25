PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: hello test check bench docs labs

hello: .venv/installed
	@$(BIN)/moorage apply -y -f examples/hello.dstack.yml

test: check $(if $(filter 1,$(LABS)),labs)
	@LABS=$(LABS) $(BIN)/pytest $(ARGS)

check: .venv/installed-dev
	@$(BIN)/ruff check --quiet .
	@$(BIN)/ruff format --check --quiet .
	@$(BIN)/mypy
	@$(BIN)/lint-imports --no-logo

bench: .venv/installed-dev labs .peer/nginx
	@$(BIN)/python -m benchmarks $(ARGS)

docs: .venv/installed-dev
	@$(BIN)/python scripts/configuration_reference.py

labs: .peer/installed
	@tests/lab/hosts.sh install
	@tests/lab/kube.sh install
	@tests/lab/slurm.sh install
	@tests/lab/postgres.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP) --editable '.[dev]'
	@touch .venv/installed $@

# dstack is a peer to test and measure against. With sentry-sdk 3 its server schedules nothing.
.peer/installed:
	$(PYTHON) -m venv .peer
	.peer/bin/python -m pip install --quiet --disable-pip-version-check \
		'dstack[server,kubernetes]==0.22.5' 'sentry-sdk<3'
	@touch $@

# For the proxy's benchmark. nginx is only unpacked, since its package would start a service.
.peer/nginx:
	apt-get -qq update
	apt-get -qq install -y --no-install-recommends wrk >/dev/null
	mkdir -p .peer
	cd "$$(mktemp -d)" && apt-get -qq -o APT::Sandbox::User=root download nginx && \
		dpkg-deb -x nginx_*.deb . && install usr/sbin/nginx "$(CURDIR)/$@" && rm -r "$$PWD"
