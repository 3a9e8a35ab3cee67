# `make demo` and `make test` need only Python 3.11 or later: they set up .venv first.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
DEMO = build/demo

.PHONY: demo test lint benchmark browser

demo: $(VENV)/.product
	mkdir -p $(DEMO)
	$(BIN)/dclassify train scenarios/data/adult.parquet --target target --model bagging --base tree \
		--set estimator__max_depth=12 --seed 0 --workers 2 --out $(DEMO)/adult.dcm
	@echo "On the training rows. The out-of-bag figure above is the one to expect on new rows."
	$(BIN)/dclassify evaluate $(DEMO)/adult.dcm scenarios/data/adult.parquet --report $(DEMO)/adult.html

test: $(VENV)/.development browser
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# DATA is a folder of the benchmark tables; docs/benchmarks.md lists them.
benchmark: $(VENV)/.development
	$(BIN)/python -m scenarios.benchmarks --data $(DATA)

browser: $(VENV)/.development
	command -v chromium || command -v chromium-browser || $(BIN)/playwright install chromium

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.product: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable .
	touch $@

$(VENV)/.development: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[explorer,s3,batch]' \
		--group dev --group peers
	touch $@ $(VENV)/.product
