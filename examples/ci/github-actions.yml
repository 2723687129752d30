# Copy to .github/workflows/npu.yml. requirements.txt must install pytest-imxnpu.
name: NPU
on:
  pull_request:
  push:
    tags: ["v*"]

jobs:
  simulator:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install -r requirements.txt
      - run: pytest --board sim:imx93,sim:imx95 --npu-json=simulator.json
      - if: always()
        run: imxnpu report simulator.json --markdown >> "$GITHUB_STEP_SUMMARY"

  hardware:
    if: github.event_name == 'push'
    runs-on: [self-hosted, lab]
    strategy:
      fail-fast: false
      matrix: {platform: [imx93, imx95]}
    env:
      IMXNPU_BOARDS: /etc/lab/boards.yaml
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
      - run: .venv/bin/pytest --board "$PLATFORM" --npu-require-hardware --npu-json="$PLATFORM.json"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: record-${{ matrix.platform }}
          path: ${{ matrix.platform }}.json

  release-gate:
    needs: hardware
    if: always() && github.event_name == 'push'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v4
        with: {pattern: "record-*", path: records, merge-multiple: true}
      - run: imxnpu report records/*.json --require imx93,imx95 --html report.html --markdown >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: report, path: report.html}
