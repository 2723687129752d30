# The same three questions with no Python: pytest examples/shapes.gate.yaml --board sim:imx95
version: 1
defaults:
  inputs: ../pytest_imxnpu/known_good/pictures
models:
  shapes:
    source: ../pytest_imxnpu/known_good/shapes_int8.tflite
    parity: {}
    delegation: {min_fraction: 0.9}
    latency: {p95_ms: 2, imx95: {p95_ms: 1}}
