name: Tests
on: [push, pull_request]
permissions:
  contents: read
defaults:
  run:
    shell: bash
env:
  PYTHON: python
  POINTPRIOR_NO_HOSTS: "1" # The tests that need real data, PDAL or QGIS are skipped here. .ci/run runs them.
  UV_TORCH_BACKEND: cpu
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        python-version: ["3.14", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python-version }}
      - name: Install the libraries that Qt needs
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y libegl1 libxkbcommon0 libdbus-1-3
      - run: ./build.sh test
      - name: Build the wheels of pointprior and thinqpbo, and the plugins
        run: ./build.sh dist
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.os }}-${{ matrix.python-version }}
          path: dist/
          if-no-files-found: error
  docs:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: ./build.sh docs
