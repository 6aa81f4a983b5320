# A tag such as v0.3.0 builds the program for each platform, packages it, tries each package, and publishes.
# Run by hand, it stops before publishing.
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
  compile:
    strategy:
      matrix:
        include: &platforms
          # The oldest Ubuntu, since the program needs the glibc that it was linked with.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2022, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      MACOSX_DEPLOYMENT_TARGET: "11.0"
      CARGO_PROFILE_RELEASE_STRIP: symbols
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 build --release --locked
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            target/release/gatewright
            target/release/gatewright.exe
          if-no-files-found: error

  package:
    needs: compile
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/download-artifact@v4
        with: { path: binaries }
      - name: Check that the tag, the crate and the clients have one version
        if: github.ref_type == 'tag'
        run: |
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" clients/python/pyproject.toml
      - run: |
          binaries=()
          for file in binaries/*/*; do binaries+=("$(basename "$(dirname "$file")")=$file"); done
          python packaging/build_packages.py "${binaries[@]}"
      - uses: actions/upload-artifact@v4
        with: { name: dist, path: dist }

  try:
    needs: package
    strategy:
      matrix:
        include: *platforms
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/download-artifact@v4
        with: { name: dist, path: dist }
      - run: python packaging/try_packages.py dist

  publish:
    if: github.event_name == 'push'
    needs: try
    runs-on: ubuntu-24.04
    # PyPI and npm each trust this workflow in this environment, so it holds no token.
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - uses: actions/download-artifact@v4
        with: { name: dist, path: dist }
      - run: mkdir wheels && mv dist/*.whl wheels
      - uses: pypa/gh-action-pypi-publish@release/v1
        with: { packages-dir: wheels }
      - name: Publish to npm, the platforms first
        run: for file in ./dist/gatewright-[a-z]*.tgz ./dist/gatewright-[0-9]*.tgz; do npm publish "$file"; done
