"""Three ways in which a model that passes its tests still fails in an application."""

import pytest

from pytest_imxnpu import (
    KNOWN_GOOD_INPUTS,
    KNOWN_GOOD_MODEL,
    assert_graph_cache,
    assert_latency,
    assert_shared_process,
)

# Put here what your product runs meanwhile, such as its camera pipeline or "weston-simple-egl".
LOAD = "while :; do :; done"


@pytest.mark.platform("imx8mp")
def test_the_cached_graph_is_right_and_starts_quickly(converted_model):
    """See it fail with --npu-fault bad-graph-cache."""
    assert_graph_cache(converted_model(KNOWN_GOOD_MODEL), KNOWN_GOOD_INPUTS, first_ms=200)


def test_two_models_share_a_process(converted_model):
    """See it fail with --npu-fault second-model-crash."""
    first, second = converted_model(KNOWN_GOOD_MODEL), converted_model(KNOWN_GOOD_MODEL)
    assert_shared_process(first, second, inputs=KNOWN_GOOD_INPUTS)


def test_the_first_inference_survives_a_busy_board(converted_model):
    """See it fail with --npu-fault verify-failure-under-load."""
    assert_latency(converted_model(KNOWN_GOOD_MODEL), KNOWN_GOOD_INPUTS, first_ms=10_000, background=LOAD)
