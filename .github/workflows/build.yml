name: Build

on:
  push:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # The tests in tests/ need Linux namespaces, so only those of the crates run here.
  macos-tests:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --no-self-update && rustup default stable
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - run: cargo test --locked --no-fail-fast -p hccd -p hccctl -p hcc-proto -p hcc-platform -p hcc-replica

  packages:
    name: packages (${{ matrix.name }})
    strategy:
      fail-fast: false
      matrix:
        # Programs that are built on Debian 12 run with an older glibc than the runner's.
        include:
          - { name: linux-x86_64, runner: ubuntu-24.04, container: "rust:1-bookworm" }
          - { name: linux-arm64, runner: ubuntu-24.04-arm, container: "rust:1-bookworm" }
          - { name: macos-x86_64, runner: macos-15-intel }
          - { name: macos-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # Upgrading libc6-dev makes it the version whose source apt can fetch.
      - if: runner.os == 'Linux'
        run: |
          sed -i 's/^Types: deb$/Types: deb deb-src/' /etc/apt/sources.list.d/debian.sources
          apt-get update
          apt-get install --yes libc6-dev python3-venv
      - if: runner.os == 'macOS'
        run: rustup toolchain install stable --profile minimal --no-self-update && rustup default stable
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - uses: astral-sh/setup-uv@v7
      - run: deploy/package.sh
      - name: Add the sources that the LGPL asks for beside a program with glibc in it
        if: runner.os == 'Linux'
        run: |
          mkdir target/packages/sources
          git -c safe.directory="$PWD" archive --prefix=hcc/ --output=target/packages/sources/hcc.tar.gz HEAD
          cd target/packages/sources
          apt-get source --download-only "glibc=$(dpkg-query --show --showformat="\${source:Version}" libc6-dev)"
      - uses: actions/upload-artifact@v6
        with:
          name: hcc-${{ matrix.name }}
          path: target/packages
          if-no-files-found: error
      - run: tests/packages.sh target/packages/hcc*
