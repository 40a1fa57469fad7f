# A pushed tag such as v1.2.3 becomes a release: the static file, the Debian package and the image, for each
# architecture, with checksums. See docs/install.md.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Build on Debian 12
        run: |
          docker build -f packaging/Containerfile --target release --output build/release .
          docker build -f packaging/Containerfile --tag "rbprof-bpf:$GITHUB_REF_NAME" .
          docker save "rbprof-bpf:$GITHUB_REF_NAME" | gzip > "build/release/rbprof-bpf-image-$(uname -m).tar.gz"

      - name: Check the version, and record with the static file
        run: |
          program="build/release/rbprof-bpf-$(uname -m)"
          test "$("$program" --version)" = "rbprof-bpf ${GITHUB_REF_NAME#v}"
          sudo "$program" record -o build/shop.pb.gz -- /usr/bin/ruby examples/shop.rb
          "$program" report build/shop.pb.gz --format lines | grep shop.rb

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: build/release

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum --check SHA256SUMS-*
          rm SHA256SUMS-*
          sums=$(sha256sum -- *)
          echo "$sums" > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes -- *
