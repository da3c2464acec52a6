# Copy to .github/workflows/rdma.yml. It expects Viaduct's sources in third_party/viaduct, as a submodule or a copy.
name: rdma
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: ./third_party/viaduct
      - name: Build
        run: make
      - name: Test
        run: viaduct run --check --require-traffic make test
