name: Upstream
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  network:
    strategy:
      fail-fast: false
      matrix:
        network: [flannel, calico, cilium]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update stable
      # Ubuntu's own keys of Debian's archive are too old for Debian 13.
      - name: Trust Debian's archive
        run: |
          docker run --rm debian:stable tar -C /usr/share/keyrings -ch . | sudo tar -C /usr/share/keyrings -x
      - name: Build a cluster and send traffic over its network
        env:
          ONLY: ${{ matrix.network }}
        run: sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" make test-upstream DISPOSABLE=yes "ONLY=$ONLY"
