# Both targets set up what they need: `make run` opens the product, `make test` checks it.
PYTHON ?= python3
BIN := .venv/bin
# The release of torch that is tested; the package itself accepts a range.
TORCH := torch==2.13.0
ARGS ?=

ifeq ($(shell uname -s)$(DISPLAY)$(WAYLAND_DISPLAY),Linux)
SCREEN := xvfb-run -a -s "-screen 0 1600x1000x24"
endif

.PHONY: run test system

run: .venv/installed system
	$(SCREEN) $(BIN)/radhical view $(ARGS)

test: .venv/installed system
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_WAIT_POLICY=PASSIVE $(SCREEN) $(BIN)/pytest -n 2 $(ARGS)

.venv/installed: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(TORCH)
	$(BIN)/python -m pip install --quiet --editable ".[app,dev]"
	touch $@

system:
	@sh .ci/system-packages
