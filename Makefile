# `make quickstart` and `make test` make their own environment in $(VENV).
PYTHON ?= python3
VENV ?= .venv
# The release that the tests run on. The package itself accepts any from 2.7: `make TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
# `make UV=1` installs with uv, in a third of the time. It is not the default, since uv ignores a mirror set for pip.
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile

# The pinned losses, the loop, plug-ins, and each package's unit tests.
QUICK_TESTS := tests/test_release_0a67884.py tests/config tests/utils tests/answers/test_metrics.py \
	$(addprefix tests/data/test_,readers.py tables.py doubts.py) $(addprefix tests/heads/test_,features.py tagging.py) \
	$(addprefix tests/pipeline/test_,traits.py mistakes.py) $(addprefix tests/training/test_,trainer.py optimizer.py) \
	tests/backbones/test_attention.py tests/leaderboard/test_check.py tests/reports/test_report.py

.PHONY: quickstart test test-quick test-slow test-gpu lint test-wheel test-notebooks docs keys

quickstart: $(VENV)/.installed
	$(BIN)/python -m clue_ft experiment=quickstart

test: $(VENV)/.installed
	$(BIN)/python -m pytest -n 2 --dist worksteal

test-quick: $(VENV)/.installed
	$(BIN)/python -m pytest -n 2 --dist worksteal $(QUICK_TESTS)

test-slow: $(VENV)/.installed
	$(BIN)/python -m pytest -m slow

test-gpu: $(VENV)/.installed
	CLUE_FT_TEST_GPU=1 $(BIN)/python -m pytest -n 4 tests/gpu

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

keys: $(VENV)/.installed
	$(BIN)/python docs/make_keys.py

test-wheel: $(VENV)/.installed
	bash .ci/wheel $(BIN)/python

test-notebooks: $(VENV)/.installed
	bash .ci/notebooks $(BIN)

# Compiling every module of the dependencies takes longer than installing them, and most are never imported.
# The ones that are must be cached, or each process that a test starts compiles them again.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
ifdef UV
	$(PIP) --no-deps "$(TORCH)" uv
	$(BIN)/python -m uv pip install --quiet --editable ".[dev]" || $(PIP) --editable ".[dev]"
else
	$(PIP) "$(TORCH)"
	$(PIP) --editable ".[dev]"
endif
	touch $@
