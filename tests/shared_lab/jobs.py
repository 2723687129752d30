"""What the tests read from a run."""

import json


def finish(job, status=0):
    """The results of a job of `start_job`. Its output is then in `job.output`."""
    job.output = job.communicate(timeout=120)[0].decode()
    assert job.returncode == status, job.output
    return json.loads(job.record.read_text())["results"]


def finding(result, code):
    (only,) = [finding for finding in result["findings"] if finding["code"] == code]
    return only


def boards_of(results):
    return [result["board"]["name"] for result in results]
