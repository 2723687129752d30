import json
import shutil

import pytest

from pytest_imxnpu import KNOWN_GOOD_INPUTS, KNOWN_GOOD_MODEL


@pytest.fixture
def bisect(imxnpu):
    """Gives the command's result, plus the JSON `data`."""

    def run(*arguments):
        result = imxnpu("bisect", *arguments, "--json")
        result.data = json.loads(result.stdout.str()) if result.outlines else None
        return result

    return run


@pytest.fixture
def model(pytester):
    """The known-good model, as a user's own: four convolutions, a pool, a dense layer and a softmax."""
    return shutil.copy(KNOWN_GOOD_MODEL, pytester.path / "my 'own' model.tflite")


@pytest.fixture
def pictures(pytester):
    folder = pytester.mkdir("my $pictures")
    for picture in sorted(KNOWN_GOOD_INPUTS.glob("*/*.png"))[::4]:
        shutil.copy(picture, folder)
    return folder
