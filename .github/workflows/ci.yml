name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The tests take the first release from the history.
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
      - run: .venv/bin/ccsync doctor --self-test

  other:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The tests take the first release from the history.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: runner.os == 'macOS'
        run: |
          brew install age git-crypt git-lfs tmux zstd
          npm install --ignore-scripts --prefix "$RUNNER_TEMP/clients" \
            c1@npm:@anthropic-ai/claude-code@1.0.128 c2@npm:@anthropic-ai/claude-code@2.0.77
          echo "CCSYNC_TEST_OLD_CLIENTS=$RUNNER_TEMP/clients" >>"$GITHUB_ENV"
      - run: python -m pip install uv && uv sync --locked --extra test
      - run: uv run --no-sync ccsync doctor --self-test
      - run: uv run --no-sync python examples/move_a_session.py
      - run: uv run --no-sync pytest -n auto -m ""
