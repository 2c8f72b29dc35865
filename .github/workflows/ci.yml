name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: rust:1-bookworm
      # `cargo xtask newcomer` mounts /proc in its roots.
      options: --device /dev/kvm --cap-add SYS_ADMIN --security-opt apparmor=unconfined
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: SoftRoCE on Linux 6.1
            command: cargo xtask softroce --strict --kernel 6.1 --report target/reports/6.1
            artifact: reports-6.1
            keep: target/reports
          - name: SoftRoCE on the latest Linux and rdma-core
            command: cargo xtask softroce --strict --kernel latest --rdma-core latest --report target/reports/latest
            artifact: reports-latest
            keep: target/reports
          - name: Lints and own tests
            command: rustup component add clippy rustfmt && .ci/run
            artifact: reports-ci
            keep: target/reports
          - name: Packages
            command: cargo xtask dist
            artifact: packages
            keep: target/dist
    steps:
      - uses: actions/checkout@v4
      - run: ${{ matrix.command }}
      - name: Keep the results, above all of a failed run
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.artifact }}
          path: ${{ matrix.keep }}
