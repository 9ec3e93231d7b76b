PYTHON ?= python3
UV ?= $(or $(shell command -v uv),$(CURDIR)/.tools/bin/uv)
RUN = "$(UV)" run --frozen
export UV
# MCP's own servers and clients, which the gateway's tests run. With no npm, those tests skip.
NPM_FOLDER = tests/support/mcp_programs
NPM_PROGRAMS = $(if $(shell command -v npm),$(NPM_FOLDER)/node_modules/.package-lock.json)

.PHONY: demo test lint bench faults differential conformance install uv

demo: uv
	$(RUN) --no-dev --extra langgraph cc2 demo $(ARGS)

test: uv $(NPM_PROGRAMS)
	$(RUN) pytest -n auto $(ARGS)

lint: uv
	"$(UV)" lock --check
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

bench: uv
	$(RUN) --group bench python -m benchmarks $(ARGS)

faults: uv
	$(RUN) python -m tests.production.faults $(ARGS)

differential: uv
	$(RUN) python -m tests.differential $(ARGS)

conformance: uv
	$(RUN) python -m tests.runtime.adapters.mcp.gateway.conformance $(ARGS)

install: uv $(NPM_PROGRAMS)
	"$(UV)" sync --frozen

$(NPM_FOLDER)/node_modules/.package-lock.json: $(NPM_FOLDER)/package-lock.json
	cd $(NPM_FOLDER) && npm ci --ignore-scripts --no-audit --no-fund

# A uv on PATH is used as it is. Otherwise one goes into .tools, and nothing outside the checkout changes.
uv:
	@test -x "$(UV)" || { $(PYTHON) -m venv .tools && .tools/bin/python -m pip install --quiet uv; } \
		|| $(PYTHON) -m pip install --quiet --upgrade --target .tools uv
