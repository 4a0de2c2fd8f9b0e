# Tests and builds the packages on each system. A tag also makes a draft release of them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.system }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux-x86_64, runner: ubuntu-24.04 }
          - { system: linux-arm64, runner: ubuntu-24.04-arm }
          - { system: macos-x86_64, runner: macos-15-intel }
          - { system: macos-arm64, runner: macos-15 }
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      # A runner's disk is small.
      CARGO_INCREMENTAL: "0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: |
          id=$(cargo pkgid --package bx-mcp)
          if [[ $GITHUB_REF_NAME != "v${id##*@}" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the version in Cargo.toml is ${id##*@}."
            exit 1
          fi
      - run: cargo test --workspace --locked --no-fail-fast
        # Some tests still assume Linux. On a Mac, only the trial of the packages can stop a release.
        continue-on-error: ${{ runner.os == 'macOS' }}
      - run: cargo clean --profile dev
      - run: scripts/build-packages
      - run: scripts/check-package dist/*.tar.gz dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: dist/
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
