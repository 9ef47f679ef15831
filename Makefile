PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Two workers, each with whole files, so that a file's fixtures are built once. In their own order,
# the apps' slow files come first.
PYTEST := $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder
# JAX compiles every eager op, and its older code generator does that sooner.
ON_JAX := KERAS_BACKEND=jax XLA_FLAGS=--xla_cpu_use_fusion_emitters=false
MODELS := tests/apps/test_models.py tests/pretrained
# It needs TensorFlow beside JAX, so the run of the layers alone skips it.
EXPORT := test_an_export_gives_ids_and_scores_for_any_batch_and_length
QUERY := TF_CPP_MIN_LOG_LEVEL=3 $(BIN)/python saved_models/query.py

.PHONY: install demo test test-layers-alone test-torch lint api check-install

install: $(INSTALLED)

$(INSTALLED): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

demo: $(INSTALLED)
	rm -rf runs/demo
	$(BIN)/python apps/snli.py --flagfile=apps/flags/snli_demo.cfg
	@$(QUERY) runs/demo/exports/snli/1 \
		premise='A man plays a guitar.' hypothesis='A person makes music.' \
		premise='A man plays a guitar.' hypothesis='A man plays for his daughter.' \
		premise='A man plays a guitar.' hypothesis='A man is asleep.'
	$(BIN)/python apps/autosum.py --flagfile=apps/flags/autosum_demo.cfg
	@$(QUERY) runs/demo/exports/autosum/1 \
		question='丰田 卡罗拉 1.6L，急加速时顿挫，是什么问题？' \
		answer='技师说：你好|车主说：[图片]|技师说：火花塞间隙过大，建议去4S店更换火花塞，再清洗一下节气门。'

test: $(INSTALLED)
	KERAS_BACKEND=tensorflow $(PYTEST)
	$(ON_JAX) $(PYTEST) $(MODELS) tests/layers/test_generate.py::$(EXPORT) -k 'not llama and not gemma and not t5'

test-layers-alone:
	$(ON_JAX) PYTHON=$(PYTHON) .ci/test-layers-alone

test-torch: $(INSTALLED)
	$(BIN)/pip install -q -c constraints.txt torch
	KERAS_BACKEND=torch $(PYTEST) tests/layers $(MODELS)

# mypy must see apps/ under the name that it is installed by.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/typed && ln -sfn ../../apps .venv/typed/nli_apps
	MYPYPATH=.venv/typed $(BIN)/mypy -p nli_layers -p nli_apps -p benchmarks
	$(BIN)/mypy saved_models/query.py docs/teacher.py

api: $(INSTALLED)
	KERAS_BACKEND=tensorflow $(BIN)/pdoc --docformat google --no-show-source -o build/api \
		nli_layers nli_layers.tasks nli_apps.snli nli_apps.autosum

check-install:
	PYTHON=$(PYTHON) .ci/check-install
