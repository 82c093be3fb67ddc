# `make demo` and `make test` do all their own set-up.
# The newest Python that ONNX Runtime is built for, or on a machine without it the system's.
PYTHON ?= $(or $(shell command -v python$(file <.python-version)),python3)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

# The tests use a real broker, browser, RTSP server, GigE library and systemd.
APT_PACKAGES := chromium ffmpeg gcc gir1.2-gst-rtsp-server-1.0 gstreamer1.0-plugins-bad \
	gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-ugly \
	libaravis-0.8-0 libc6-dev mosquitto openssl python3-gi python3-opencv systemd

.PHONY: demo test lint test-station test-gstreamer test-install test-aarch64 test-jetpack-install system-packages

demo: .venv/.base
	.venv/bin/lineguard demo $(ARGS)

test: system-packages .venv/.dev
	.venv/bin/pytest $(ARGS)

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# JetPack 6's versions: Python 3.10, NumPy 1.26, OpenCV 4.8, and no torch.
PYTHON310 ?= python3.10
test-station: system-packages .venv-station/.test
	.venv-station/bin/pytest tests/edge_app $(ARGS)

# Debian's OpenCV, which has GStreamer, is built for Debian's Python.
test-gstreamer: system-packages .venv-debian/.test
	.venv-debian/bin/pytest tests/edge_app/sources/test_gstreamer.py $(ARGS)

test-install:
	PYTHON=$(PYTHON) .ci/install-check

test-aarch64: .venv/.dev
	.ci/aarch64-check

test-jetpack-install:
	PYTHON310=$(PYTHON310) .ci/jetpack-install-check

system-packages:
	@if ! command -v apt-get >/dev/null; then \
		echo "No apt here: tests that need these will be skipped: $(APT_PACKAGES)"; \
	elif ! dpkg -s $(APT_PACKAGES) >/dev/null 2>&1; then \
		$(SUDO) apt-get update -q && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
			apt-get install -qy --no-install-recommends $(APT_PACKAGES); \
	fi

# A Jetson's OpenCV and TensorRT come with the system.
.venv/bin/pip:
	$(PYTHON) -m venv $(if $(findstring tegra,$(shell uname -r)),--system-site-packages) .venv

.venv/.base: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install -q -e '.[dev]'
	touch $@ .venv/.base

.venv-debian/.test: pyproject.toml | .venv/bin/pip
	/usr/bin/python3 -m venv --without-pip .venv-debian
	.venv/bin/pip --python .venv-debian/bin/python install -q -e '.[test]'
	touch $@

.venv-station/.test: pyproject.toml
	$(PYTHON310) -m venv .venv-station
	.venv-station/bin/pip install -q -e '.[basler,calibrate,plant,test]' \
		'numpy==1.26.*' 'opencv-python-headless==4.8.1.78'
	touch $@
