PYTHON ?= python3
OLD_PYTHON ?= $(PYTHON)
TENSORRT ?= $(if $(wildcard /etc/nv_tegra_release),cuda,tensorrt-rtx)
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile

PYTEST := -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(PYTEST_FLAGS)

.PHONY: demo quick reference test test-numpy1 gpu lint

demo: $(VENV)/.demo
	$(BIN)/python -m lumamark_calibration.demo $(if $(PHOTO),"$$PHOTO")

# About a minute, once the kernels are compiled: the mark and its margin, stored formats, records and commands.
quick: $(VENV)/.test
	$(BIN)/python $(PYTEST) --quiet -k "not postgres and not examples_run" tests/test_docs.py $(addprefix tests/runtime/, \
		test_keys.py test_storage.py cli/test_embed_verify.py cli/test_records.py reports \
		$(addprefix marking/test_,format.py margin.py marker.py payload.py polar.py rule.py) \
		$(addprefix records/test_,camera.py manifest_files.py record.py registry.py) \
		audio/test_audio_certificate.py files/test_stamping.py provenance/test_recovery.py rdh/test_format.py \
		timeline/test_summaries.py tracing/test_tracer.py)

reference: $(VENV)/.test
	$(BIN)/python docs/reference/generate.py

test: $(VENV)/.test
	$(BIN)/python $(PYTEST)

# The runtime as JetPack 6 has it: NumPy 1.26, no PyTorch, and Python 3.10 if OLD_PYTHON names one.
# The slow tests of browsers and networks are left out.
test-numpy1: $(VENV)-numpy1/.test
	$(VENV)-numpy1/bin/python $(PYTEST) tests/runtime --ignore tests/runtime/gpu \
		--ignore tests/runtime/test_offline.py --ignore tests/runtime/folders/test_cluster.py \
		$(addprefix --ignore tests/runtime/server/test_,kiosk.py kiosk_files.py public.py rude_clients.py)

# TENSORRT is the extra to install: tensorrt-rtx, tensorrt, or cuda on a Jetson, which has its own TensorRT.
gpu: $(VENV)-gpu/.test
	env -u LUMAMARK_GPU_TOOLS $(VENV)-gpu/bin/python -m pytest -m gpu tests/runtime/gpu
	$(VENV)-gpu/bin/lumamark bench gpu

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(PIP) --editable ".[calibration]"
	touch $@

# The benchmark's peers ask for opencv-python, which would overwrite the headless build.
$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(PIP) --editable ".[test]"
	$(PIP) --no-deps invisible-watermark==0.2.0 blind-watermark==0.4.4
	touch $@

# The bound on OpenCV spares pip the download of every later release, which all ask for NumPy 2.
$(VENV)-numpy1/.test: pyproject.toml
	$(OLD_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable ".[test-runtime]" "numpy==1.26.*" "opencv-python-headless<4.12"
	touch $@

$(VENV)-gpu/.test: pyproject.toml
	$(PYTHON) -m venv --system-site-packages $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".[calibration,$(TENSORRT)]" hypothesis onnx pytest
	touch $@
