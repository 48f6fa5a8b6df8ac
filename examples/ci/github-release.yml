# Releases hx itself: copy this to .github/workflows/ of its repository, and push a tag such as v0.1.0.
# It passes actionlint, and has never run on GitHub.
# `make test-full` builds and tests only the archive and the wheel for Linux x86-64.
name: release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  # `hx init --ci` writes this address into a gate, on whichever system it runs.
  HX_SOURCE: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}/hx-x86_64-linux.tar.gz

jobs:
  linux:
    strategy:
      matrix:
        include:
          # The oldest runners, since hx needs the glibc that it was built on or a newer one.
          - {runner: ubuntu-22.04, arch: amd64}
          - {runner: ubuntu-22.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup default 1.95
      # These runners' Podman is older than 4, so Docker builds the image.
      - name: Build the image, and the archive and the wheel around its entrypoint
        run: |
          docker build --file Containerfile --tag hx-agent .
          docker run --rm --entrypoint cat hx-agent /opt/hx/bin/hx-entrypoint | install -D /dev/stdin dist/hx-entrypoint
          make dist wheel ENTRYPOINT=dist/hx-entrypoint
      - name: Push this processor's image
        env:
          TOKEN: ${{ github.token }}
          ARCH: ${{ matrix.arch }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/hx-agent:$GITHUB_REF_NAME-$ARCH
          docker login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$TOKEN"
          docker tag hx-agent "$image"
          docker push "$image"
      - uses: actions/upload-artifact@v4
        with:
          name: entrypoint-${{ matrix.arch }}
          path: dist/hx-entrypoint
      - uses: actions/upload-artifact@v4
        with:
          name: archive-linux-${{ matrix.arch }}
          path: |
            dist/*.tar.gz
            dist/*.whl

  # A Mac's containers run in a Linux machine with the same processor, so its archive has that entrypoint.
  macos:
    needs: linux
    strategy:
      matrix:
        include:
          - {runner: macos-15-intel, arch: amd64}
          - {runner: macos-15, arch: arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: entrypoint-${{ matrix.arch }}
          path: dist
      - run: rustup default 1.95
      - name: Build the archive and the wheel
        run: |
          chmod +x dist/hx-entrypoint
          make dist wheel ENTRYPOINT=dist/hx-entrypoint
      - uses: actions/upload-artifact@v4
        with:
          name: archive-macos-${{ matrix.arch }}
          path: |
            dist/*.tar.gz
            dist/*.whl

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-latest
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: archive-*
          merge-multiple: true
      # Only pi's image is published. Each user's own build installs Claude Code.
      - name: Join the two images under one name
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/hx-agent
          docker login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image:$GITHUB_REF_NAME" --tag "$image:latest" \
            "$image:$GITHUB_REF_NAME-amd64" "$image:$GITHUB_REF_NAME-arm64"
      - name: Publish the archives and the wheels
        run: |
          cp hx-*-x86_64-linux.tar.gz "${HX_SOURCE##*/}"
          sha256sum ./*.tar.gz ./*.whl >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.tar.gz ./*.whl SHA256SUMS
