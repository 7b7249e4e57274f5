# A tag such as v0.2.0 builds every artefact, pushes the image and drafts a release.
# Started by hand, it only builds.
name: release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        # Native runners, because the man pages and completions come from running the binary.
        include:
          - {arch: x86_64, runner: ubuntu-24.04, artefacts: binary rpm deb image chart manifest}
          - {arch: aarch64, runner: ubuntu-24.04-arm, artefacts: binary rpm deb image}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install the tools
        run: |
          sudo apt-get update
          sudo apt-get install --yes rpm rpmlint lintian
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal
          rustup default "$rust"
      - name: Check that the tag is the crate's version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Test
        run: cargo test --locked
      - name: Build
        run: NODEHOUND_IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}" packaging/build ${{ matrix.artefacts }}
      - name: Check the packages
        run: |
          packaging/lint dist/*.rpm dist/*.deb
          test "$(stat -c %s dist/nodehound-*-${{ matrix.arch }})" -lt $((20 << 20))
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.arch }}
          path: dist/
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Push one image for both architectures
        run: |
          podman login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          podman manifest create nodehound
          for archive in nodehound-image-*.tar; do
            podman manifest add nodehound "oci-archive:$archive"
          done
          podman manifest push --all nodehound "docker://ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
      - name: Draft the release
        run: |
          sha256sum nodehound* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes nodehound* SHA256SUMS
