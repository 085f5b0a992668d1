name: ci

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install .
      # A pull request is held to its base branch's baseline, unless it has the label "new-baseline".
      - run: evalkit score --baseline-ref "$BASE" ${CHANGE:+--allow-baseline-change} --junit junit.xml --html run.html
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.sha }}
          CHANGE: ${{ contains(github.event.pull_request.labels.*.name, 'new-baseline') && 'yes' || '' }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: evalkit
          path: |
            junit.xml
            run.html

  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run
        shell: bash -el {0}
