import keras
import pytest

from tests.manual import python_blocks


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="once is enough: it trains")
def test_the_tutorial_ends_with_an_export_that_normalises_dates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec("\n".join(python_blocks("docs/tutorial.md")), scope)
    assert scope["accuracy"] > 0.9
    assert scope["served"] == ["2021-03-03", "1999-12-24"]


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="its eager GRU is slow to train")
def test_the_pointer_tutorial_copies_names_that_it_has_never_seen():
    scope = {}
    exec("\n".join(python_blocks("docs/pointer.md")), scope)
    assert scope["written"] == ["call kovexa friday", "call mirabel monday"]
