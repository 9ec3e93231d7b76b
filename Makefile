PYTHON ?= python3
UV ?= $(or $(shell command -v uv),$(CURDIR)/.tools/bin/uv)
RUN = "$(UV)" run --frozen
export UV

.PHONY: demo test lint bench faults differential install uv

demo: uv
	$(RUN) --no-dev --extra langgraph cc2 demo $(ARGS)

test: uv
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

install: uv
	"$(UV)" sync --frozen

# A uv on PATH is used as it is. Otherwise one goes into .tools, and nothing outside the checkout changes.
uv:
	@test -x "$(UV)" || { $(PYTHON) -m venv .tools && .tools/bin/python -m pip install --quiet uv; } \
		|| $(PYTHON) -m pip install --quiet --upgrade --target .tools uv
