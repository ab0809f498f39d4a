name: Test and build

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: bash .ci/run

  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Linux on offer, because the bundle needs at least its C library.
        os: [ubuntu-22.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint constraints.txt ".[packaging,remote]"

      - name: Build, install and try the .deb
        if: runner.os == 'Linux'
        run: |
          sudo sh -c "$(python -P h5studio/desktop/libraries.py)"
          python packaging/bundle.py
          sudo apt-get update
          sudo apt-get install -y xvfb ./dist/*.deb
          xvfb-run python packaging/smoke.py /usr/bin/h5studio

      - name: Build, run and try the Windows installer
        if: runner.os == 'Windows'
        run: |
          choco install nsis --no-progress -y
          export PATH="$PATH:/c/Program Files (x86)/NSIS"
          python packaging/bundle.py
          ./dist/h5studio-*-setup.exe //S
          python packaging/smoke.py "$LOCALAPPDATA/Programs/H5 Studio/h5studio.exe"

      - name: Build and try the macOS bundle
        if: runner.os == 'macOS'
        run: |
          python packaging/bundle.py
          python packaging/smoke.py "dist/H5 Studio.app/Contents/MacOS/h5studio"

      - uses: actions/upload-artifact@v4
        with:
          name: h5studio-${{ runner.os }}
          path: |
            dist/*.deb
            dist/*-setup.exe
            dist/*.dmg
