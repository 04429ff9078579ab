# Tests every change on the three systems, and builds wheels for a tag. It publishes nothing.
name: Test

on:
  push:
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make test

  others:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Windows'
        uses: ./.github/actions/mingw
      - run: python -m pip install ninja -r requirements/test.txt
      - run: >
          cmake -S . -B build -G Ninja -DLONNX_TESTS=ON -DLONNX_PYTHON=ON
          -DPython_EXECUTABLE="$(python -c 'import sys; print(sys.executable)')"
      - run: cmake --build build
      - run: ctest --test-dir build --output-on-failure -j 4
      # The other Python tests use Linux's own tools and files.
      - run: >
          python -m pytest -q -n auto
          tests/python/test_{onnx_suite,running,control,state,strings,lowbit,random_graphs,passes_*}.py
        env:
          PYTHONPATH: ${{ github.workspace }}/build/python
          PYTHONUTF8: "1"

  wheels:
    if: github.ref_type == 'tag'
    needs: [linux, others]
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - if: runner.os == 'Windows'
        uses: ./.github/actions/mingw
      - run: python -m pip install cibuildwheel==4.3.5
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.system }}
          path: dist/*.whl
