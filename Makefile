PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile what it imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo default-model default-segmenter genres results bench test test-fast test-gpu test-cluster lint docs lock

setup: .venv/.installed

.venv/.installed: requirements.lock pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: setup
	$(BIN)/python -m raypan.demo runs/demo

# The table of docs/results.md at full size, for a GPU: make results CORPUS=FOLDER PAN23=FOLDER
results: setup
	$(if $(and $(CORPUS),$(PAN23)),,$(error name the data: make results CORPUS=FOLDER PAN23=FOLDER))
	$(BIN)/raypan sweep sweeps/verification-results "corpus=$(CORPUS)"
	$(BIN)/raypan train verification/fusion overwrite=true output=runs/fusion-with-siamese \
		"model.members=[models:/verification-stylometric/latest,models:/verification-siamese/latest]" \
		"data.train=$(CORPUS)/validation" "data.validation=$(CORPUS)/validation" "data.test=$(CORPUS)/test"
	$(BIN)/raypan sweep sweeps/style-change-results "pan23=$(PAN23)"

# The table of docs/performance.md. ONLY="longformer prepare" picks rows; a GPU fills its own.
bench: setup
	$(if $(and $(CORPUS),$(PAN23)),,$(error name the data: make bench CORPUS=FOLDER PAN23=FOLDER))
	$(BIN)/python -m benchmarks.speed "$(CORPUS)" "$(PAN23)" $(ONLY)

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder -m "not deployment"

test-fast: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m "not slow"

# On one card, into runs/gpu.json. With CORPUS=FOLDER PAN23=FOLDER, the GPU benchmarks run too.
test-gpu: setup
	$(BIN)/python -m tests.gpu $(if $(CORPUS)$(PAN23),--benchmarks "$(CORPUS)" "$(PAN23)")

# Real services and several Ray nodes in network namespaces, and the longest tests: docs/cluster.md.
test-cluster: setup
	$(BIN)/python -m tests.deployment

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python -m scripts.settings_page docs/settings.md

# Needs uv. torch pins its own CUDA libraries, which differ between its builds: they stay out.
lock:
	uv pip compile --quiet --all-extras --no-header --no-annotate --python-version 3.11 \
		--output-file requirements.lock pyproject.toml
	sed -i -E '/^(nvidia-|cuda-|triton=)/d' requirements.lock

# The model that comes with raypan: make default-model DATA=FOLDER, as docs/models.md describes it.
default-model: setup
	$(if $(DATA),,$(error name the data: make default-model DATA=FOLDER))
	$(BIN)/python -m scripts.train_default_model "$(DATA)"

# The built-in `intrinsic` model: make default-segmenter DATA=FOLDER
default-segmenter: setup
	$(if $(DATA),,$(error name the data: make default-segmenter DATA=FOLDER))
	$(BIN)/python -m scripts.train_default_segmenter "$(DATA)"

# The tables of kinds of text in docs/results.md: make genres DATA=FOLDER
genres: setup
	$(if $(DATA),,$(error name the data: make genres DATA=FOLDER))
	$(BIN)/python -m benchmarks.accuracy.genres "$(DATA)"
