PYTHON ?= python3
BIN := .venv/bin

# Without cached bytecode, each process that the tests start compiles its libraries for ten seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lowest lint docs benchmarks

demo: .venv/.runtime
	$(BIN)/anypca demo

test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal --durations 15

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	rm -rf docs/generated
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/manual

# Needs ANYPCA_DATA; see docs/benchmarks.md.
benchmarks: .venv/.runtime
	for name in pbmc scaling newsgroups text_quality imputation online sparse_text generalized linear \
			lognormal topics recovery selection stream_counts disk cluster; do \
		$(BIN)/python benchmarks/$$name.py || exit; \
	done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ .venv/.runtime
