name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1" # advisories appear with no commit of ours

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # .ci/run installs Debian's packages, as root. A runner is not root, and Ubuntu's Chromium is a snap.
    container:
      image: debian:bookworm
      options: --init --shm-size=1g # the tests kill processes, whose children need reaping
    steps:
      - name: Install git, without which the checkout is no repository
        run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Trust the checkout, which belongs to the runner's user
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  dependencies:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx run pip-audit --strict --no-deps --disable-pip --requirement constraints.txt
