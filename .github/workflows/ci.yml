name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # `cargo install --git` cannot read a shallow clone.
      - run: rustup toolchain install 1.100 --profile minimal --component clippy,rustfmt && rustup default 1.100
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - name: Run every check that needs no outside test data
        # As root, because the chart tests mount each pod's files.
        run: |
          mapfile -t suites < <(grep -L TEST_DATA_DIR .ci/suites/*.sh | xargs basename -s .sh)
          git config --global --add safe.directory '*'
          sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run test fmt clippy doc "${suites[@]}"
          sudo chown -R "$USER" target ~/.cargo

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories

  # Each architecture builds on a runner of its own kind, since rustc is very slow under emulation.
  images:
    needs: test
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Build both images and start each
        run: |
          for name in github-sync hookbridge; do
            docker build --target "$name" --tag "$name:${{ matrix.arch }}" .
            docker run --rm --read-only "$name:${{ matrix.arch }}" --version
          done
          docker save --output "${{ matrix.arch }}.tar" {github-sync,hookbridge}:${{ matrix.arch }}
      - uses: actions/upload-artifact@v4
        with:
          name: images-${{ matrix.arch }}
          path: ${{ matrix.arch }}.tar

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: images
    runs-on: ubuntu-24.04
    permissions:
      packages: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: images-*
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Push one tag for both architectures
        run: |
          for arch in amd64 arm64; do docker load --input "$arch.tar"; done
          for name in github-sync hookbridge; do
            image="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/$name:${GITHUB_REF_NAME#v}"
            for arch in amd64 arm64; do
              docker tag "$name:$arch" "$image-$arch"
              docker push "$image-$arch"
            done
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          done
