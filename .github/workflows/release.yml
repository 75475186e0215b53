# A tag such as v0.2.0 builds, tests and publishes that version. A manual run publishes nothing.
# docs/install.md lists what the repository needs for it.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  CARGO_INCREMENTAL: 0
  CARGO_PROFILE_DEV_DEBUG: 0
  RUSTUP_TOOLCHAIN: 1.95.0
  # Git Bash would otherwise copy a folder that it is asked to link.
  MSYS: winsymlinks:nativestrict

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component llvm-tools
      - name: Check that the tag is the version
        if: github.event_name == 'push'
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      # These tests expect Linux's paths and messages. Every platform runs the main job, in check-install.
      - if: runner.os == 'Linux'
        run: cargo test --workspace --locked --no-fail-fast
      - run: scripts/dist
      - run: scripts/check-install wheel npm archive
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/mcpkeep-*
          if-no-files-found: error

  # One job for each registry, so that a failed one can be run again alone.
  publish:
    if: github.event_name == 'push'
    needs: build
    strategy:
      fail-fast: false
      matrix:
        to: [github, pypi, npm, crates, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: release
    permissions:
      contents: write
      id-token: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: target/artifacts
      # Every platform has packed the npm launcher, and Linux's is the one that is published.
      - name: Gather the packages
        run: |
          mkdir target/dist
          cp --update=none target/artifacts/ubuntu-24.04/* target/dist
          for folder in target/artifacts/*; do cp --update=none "$folder"/* target/dist; done
          cd target/dist && sha256sum --check ./*.sha256

      - if: matrix.to == 'github'
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md." target/dist/*.tar.gz{,.sha256}
        env:
          GH_TOKEN: ${{ github.token }}

      - if: matrix.to == 'pypi'
        run: mkdir target/wheels && cp target/dist/*.whl target/wheels
      - if: matrix.to == 'pypi'
        uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: target/wheels
          skip-existing: true

      - if: matrix.to == 'npm'
        uses: actions/setup-node@v5
        with:
          node-version: 24
          registry-url: https://registry.npmjs.org
      # The launcher goes last, so that it never names a package that is missing.
      - if: matrix.to == 'npm'
        run: |
          for package in ./target/dist/mcpkeep-[a-z]*.tgz ./target/dist/mcpkeep-[0-9]*.tgz; do
            id=$(tar --extract --to-stdout --file "$package" package/package.json | jq -r '"\(.name)@\(.version)"')
            npm view "$id" version 2>/dev/null | grep . || npm publish --access public "$package"
          done
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}

      # crates.io takes five new crates at once, and then one every ten minutes.
      - if: matrix.to == 'crates'
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          for crate in mcpkeep{-core,-store,-wire,-oauth,,-server,-cli}; do
            cargo info --registry crates-io "$crate@${GITHUB_REF_NAME#v}" ||
              cargo publish --locked --package "$crate" ||
              { sleep 610 && cargo publish --locked --package "$crate"; }
          done
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}

      - if: matrix.to == 'image'
        uses: docker/setup-qemu-action@v3
      - if: matrix.to == 'image'
        uses: docker/setup-buildx-action@v3
      - if: matrix.to == 'image'
        run: |
          for pair in amd64:x86_64 arm64:aarch64; do
            mkdir -p "target/binaries/${pair%:*}"
            tar --extract --file target/dist/*-"${pair#*:}"-unknown-linux-gnu.tar.gz \
              --directory "target/binaries/${pair%:*}" --strip-components 2 --wildcards '*/bin/mcpkeep'
          done
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 --build-context binaries=target/binaries \
            --tag "$image:${GITHUB_REF_NAME#v}" --tag "$image:latest" .
        env:
          GH_TOKEN: ${{ github.token }}
