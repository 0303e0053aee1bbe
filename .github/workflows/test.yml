name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11"]
        include:
          - os: ubuntu-latest
            python: "3.14" # the first whose default start method on Linux is not fork
    defaults:
      run:
        shell: bash
    env:
      PYTHONUTF8: "1"
    steps:
      - name: Keep line endings as they are committed
        run: git config --global core.autocrlf false

      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: requirements-dev.txt

      # The steps from here on are those of `make test`, since Windows has no make.
      - name: Create .venv, where pyright looks for packages
        run: |
          python -m venv .venv
          if [ "$RUNNER_OS" = Windows ]; then
            cygpath --windows --absolute .venv/Scripts >> "$GITHUB_PATH"
          else
            echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
          fi

      - name: Install torch without CUDA, which would fill the disk
        if: runner.os == 'Linux'
        run: >-
          python -m pip install --no-deps "$(grep '^torch==' requirements-dev.txt)"
          --index-url https://download.pytorch.org/whl/cpu

      - name: Install
        id: install
        run: |
          python -m pip install -r requirements-dev.txt
          python -m pip install --no-deps -r requirements-no-deps.txt --editable .

      - name: Lint
        run: |
          ruff check
          ruff format --check
          lint-imports

      - name: Check types for this platform
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: |
          mypy
          pyright

      - name: Test
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: python -m pytest -n logical --dist loadgroup --no-loadscope-reorder
