name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  dependencies:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.27"
          check-latest: true
      - run: make supply-chain RELEASE=yes

  release:
    needs: dependencies
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      # These two only let the job sign and store the provenance of what it built.
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.27"
          check-latest: true
          cache: false
      - name: Build twice, in two folders, and compare
        run: |
          make dist
          git clone --quiet . "$RUNNER_TEMP/again"
          GOCACHE="$RUNNER_TEMP/cache" make -C "$RUNNER_TEMP/again" dist
          cmp dist/SHA256SUMS "$RUNNER_TEMP/again/dist/SHA256SUMS"
      - uses: actions/attest-build-provenance@977bb373ede98d70efdf65b84cb5f73e068dcc2a # v3.0.0
        with:
          subject-checksums: dist/SHA256SUMS
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: sermo-${{ github.ref_name }}
          path: dist/
