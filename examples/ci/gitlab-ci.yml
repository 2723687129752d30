# Copy into .gitlab-ci.yml. requirements.txt must install pytest-imxnpu.
stages: [test, deploy]

default:
  image: python:3.12
  before_script:
    - python3 -m venv .venv && . .venv/bin/activate
    - pip install -r requirements.txt

simulator:
  stage: test
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - pytest --board sim:imx93,sim:imx95 --junitxml=simulator.xml --npu-html=simulator.html
  artifacts:
    when: always
    paths: [simulator.html]
    reports: {junit: simulator.xml}

hardware:
  stage: test
  tags: [lab]
  rules:
    - if: $CI_COMMIT_TAG
  parallel:
    matrix:
      - PLATFORM: [imx93, imx95]
  variables:
    IMXNPU_BOARDS: /etc/lab/boards.yaml
  script:
    - pytest --board "$PLATFORM" --npu-require-hardware --npu-json="records/$PLATFORM.json"
  artifacts:
    when: always
    paths: [records/]

release-gate:
  stage: deploy
  rules:
    - if: $CI_COMMIT_TAG
      when: always
  script:
    - imxnpu report records/*.json --require imx93,imx95 --junit all.xml --html report.html
  artifacts:
    when: always
    paths: [report.html]
    reports: {junit: all.xml}
