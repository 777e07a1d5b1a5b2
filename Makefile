PYTHON ?= python3
BIN := .venv/bin
SHORT_SUITE := tests/cli/test_startup.py tests/cli/test_outputs.py tests/io/test_formats.py \
	tests/io/test_read.py tests/ecosystem/test_scikit_learn_tools.py tests/ecosystem/test_plot.py \
	tests/sweep tests/release/test_saved.py::test_a_new_fit_has_the_released_attributes_and_saves_its_versions_keys \
	tests/scale/test_disk.py tests/scale/test_dask.py::test_sparse_blocks_of_unknown_height \
	tests/scale/test_gpu.py::test_the_fused_kernels_agree_with_float64

# Without cached bytecode, each process that the tests start compiles its libraries for ten seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lowest lint docs benchmarks study plot-library

demo: .venv/.runtime
	$(BIN)/anypca demo

# The workers fill the cores, so only the tests that ask for threads get any.
test: .venv/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal --durations 15

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	rm -rf docs/generated
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/manual

# The floors of pyproject.toml, as exact versions. Their own dependencies are the newest that fit.
lowest:
	$(PYTHON) -m venv --clear --upgrade-deps build/lowest
	grep -oE '"[a-z][]a-z0-9,[-]*>=[^"]*"' pyproject.toml | grep -v hatchling | tr -d '"' | sed 's/>=/==/' \
		> build/lowest/floors.txt
	build/lowest/bin/pip install --quiet --no-compile --editable . --requirement build/lowest/floors.txt \
		pytest hypothesis xlsxwriter
	OPENBLAS_NUM_THREADS=1 build/lowest/bin/pytest -q -k "not scanpy" $(SHORT_SUITE)

# Needs ANYPCA_DATA; see docs/benchmarks.md.
benchmarks: .venv/.dev
	for name in defaults speed reading pbmc batches online themes surveys sparse_text generalized linear wide \
			lognormal topics recovery selection stream_counts disk cluster; do \
		$(BIN)/python benchmarks/$$name.py || exit; \
	done
	$(BIN)/python benchmarks/themes.py --meaning

study: .venv/.dev
	$(BIN)/python benchmarks/study.py

# The reports' library, unchanged from its makers' packages. Check that vendor/LICENSE still holds.
plot-library:
	npm install --silent --no-save --prefix build/plot d3@7 @observablehq/plot@0.6
	cd build/plot/node_modules && cp d3/dist/d3.min.js @observablehq/plot/dist/plot.umd.min.js $(CURDIR)/src/anypca/_report/vendor

$(BIN)/python:
	$(PYTHON) -m venv --upgrade-deps .venv >/dev/null

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ .venv/.runtime
