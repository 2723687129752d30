"""The HTML page, in headless Chromium."""

import copy
import json
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support.servers import program

STORED = Path(__file__).with_name("format-1")
QUIET = ("--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync")


@pytest.fixture
def open_page(pytester):
    """Opens `page.html` offline, and fails the test if it asks for anything else or logs an error."""
    chromium, complaints = program("chromium"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(offline=True, viewport={"width": 1280, "height": 800})
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: request.url.startswith(("data:", "file:")) or complaints.append(request.url))

        def open_it():
            page.goto((pytester.path / "page.html").as_uri())
            return page

        yield open_it
        browser.close()
    assert complaints == []


def test_a_failed_run_shows_its_verdict_first_and_then_the_evidence(run_tests, inventory, corpus, open_page):
    inventory(good={"platform": "imx8mp", "sim": {}}, bad={"platform": "imx95", "sim": {"faults": ["zero-boxes"]}})
    source = f"""
        from pathlib import Path
        CORPUS = Path({str(corpus)!r})
        def test_shapes(converted_model):
            model = converted_model(MODEL)
            assert_parity(model, PICTURES)
            assert_latency(model, p95_ms=1)
        def test_detector(converted_model):
            model = converted_model(CORPUS / "models/ssd_mobilenet_v1_coco_uint8_postprocess.tflite")
            assert_parity(model, [CORPUS / "images" / name for name in ("bus.jpg", "pets.jpg")])
    """
    run_tests(source, "--board=all", "--npu-html=page.html")
    page = open_page()
    assert page.inner_text("h1") == "FAILED"
    assert page.locator("h2").all_inner_texts() == [
        *("Models by board", "Latency against budget", "CPU against NPU"),
        *("Operators by where they ran", "Findings and logs", "Boards"),
    ]
    matrix = page.locator("#matrix").bounding_box()
    assert matrix["y"] + matrix["height"] < 800
    assert page.locator("#matrix th .sim").count() == 2
    assert page.locator(".histogram text").first.text_content() == "p95 1 ms"
    assert page.locator(".scores .npu").count() > 0
    assert page.locator(".scene img").first.evaluate("image => image.naturalWidth") > 0
    widths = [page.locator(f".scene.{side} rect").first.bounding_box()["width"] for side in ("cpu", "npu")]
    assert widths[0] > 5 * widths[1] > 0
    assert "1 TFLite_Detection_PostProcess" in page.inner_text("body").replace("\xa0", " ")


def test_500_results_stay_usable_and_names_and_logs_stay_text(imxnpu, open_page):
    markup = "</pre></title><script>alert(1)</script><img src=x>\x1b[31m"
    record = json.loads((STORED / "record.json").read_text())
    results = [copy.deepcopy(record["results"][number % 6]) for number in range(500)]
    for number, result in enumerate(results):
        result["test"] = f"{markup}::test[{number}]"
        result["board"]["name"] += markup
        for check in result["checks"]:
            check.update(model=f"{number // 6:02} {markup}", log=markup)
            for worst in check["metrics"].get("worst_inputs", ()):
                worst.update(name=markup, picture='" onerror="alert(1)')
    Path("run.json").write_text(json.dumps({**record, "results": results}))
    imxnpu("report", "run.json", "--html=page.html")
    page = open_page()
    assert page.locator("script, [onerror], img[src=x]").count() == 0
    assert page.locator("#matrix tbody tr").count() == 84
    assert page.locator("details.result").count() == 500
    assert page.locator("details.result[open]").count() == 10
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280

    link = page.locator("#matrix td.failed a").last
    result = page.locator(link.get_attribute("href"))
    assert not result.is_visible()
    link.click()
    result.locator(".log summary").first.click()
    assert "dead-output" in result.inner_text()
    assert markup.replace("\x1b", "\\x1b") in result.locator(".log pre").first.inner_text()
