name: evalkit

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  push:
    branches: [main]

permissions:
  contents: read

env:
  # What pip installs evalkit from: a git URL, a wheel, or a name in your own index.
  EVALKIT_SOURCE: ${{ vars.EVALKIT_SOURCE }}

jobs:
  score:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # Install your agent's own requirements here too.
      - run: pip install "${EVALKIT_SOURCE:?Set the repository variable EVALKIT_SOURCE}"
      # A pull request is held to its base branch's baseline, unless it has the label "new-baseline".
      - run: evalkit score --baseline-ref "$BASE" ${CHANGE:+--allow-baseline-change}
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.sha }}
          CHANGE: ${{ contains(github.event.pull_request.labels.*.name, 'new-baseline') && 'yes' || '' }}
