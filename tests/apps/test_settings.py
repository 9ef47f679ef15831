import sys
from pathlib import Path

import pandas
import pytest

from nli_apps import cli
from nli_apps.flag_parsing import spelled_as_flags, training_settings
from nli_apps.settings.autosum import AutosumSettings
from nli_apps.settings.schema import SettingError, names_in
from nli_apps.settings.snli import SnliSettings
from tests.manual import ROOT, imports_of

ROW = ("a", "b", "yes")
FRAME = pandas.DataFrame([ROW])


def settings(flagfile=None, **keywords):
    return training_settings(SnliSettings, flagfile, {"train_data": "a.csv", **keywords})


def test_a_keyword_overrides_the_flagfile_which_overrides_the_default():
    found = settings("builtin:flags/snli.cfg", epochs=7)
    assert (found.epochs, found.batch_size, found.patience) == (7, 256, 3)
    assert {"epochs", "batch_size"} <= found.given and "patience" not in found.given


def test_keywords_and_flags_make_the_same_run(tmp_path):
    (tmp_path / "x.cfg").write_text("--train_weights=2\n--attention_scale=1\n--clip_norm=1\n")
    typed = settings(train_weights=[2], attention_scale=1, clip_norm=1, run_dir=tmp_path)
    assert repr(typed.identity) == repr(settings(tmp_path / "x.cfg").identity)
    assert typed.identity != settings().identity


@pytest.mark.parametrize(
    ("given", "count"),
    [
        (Path("a.csv"), 1),
        (["a.csv", Path("b.csv")], 2),
        ([ROW, ROW, ROW], 1),
        ([list(ROW)] * 3, 1),
        (iter([{"premise": "a"}] * 3), 1),
        (FRAME, 1),
        ([FRAME, [ROW] * 3, "a.csv"], 3),
    ],
)
def test_rows_are_told_from_a_list_of_sources(given, count):
    assert len(settings(train_data=given).train_data) == count


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"epoch": 3}, "Unknown setting epoch. Did you mean `epochs`?"),
        ({"epochs": 0}, "`epochs=0`: expected an integer from 1."),
        ({"epochs": 2.5}, "expected an integer"),
        ({"epochs": True}, "expected an integer"),
        ({"dropout": float("nan")}, "expected a number from 0 to 0.99"),
        ({"lexical_match": "no"}, "expected True or False"),
        ({"schedule": "cosin"}, "expected one of linear, cosine"),
        ({"enhance_terms": ["x", "sum"]}, "expected one of x, aligned"),
        ({"run_dir": None}, "expected a string"),
        ({"attention_heads": 3}, "must divide"),
        ({"train_data": []}, "train needs `train_data"),
    ],
)
def test_keywords_pass_the_flags_checks(keywords, message):
    with pytest.raises(SettingError) as error:
        settings(**keywords)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("kind", "command", "unused"),
    [
        (SnliSettings, "predict a b --long_premise=200", "long_premise"),
        (SnliSettings, "predict --input=a --label_map=a:b", "label_map"),
        (SnliSettings, "predict a b --flagfile=builtin:flags/snli.cfg", "architecture"),
        (SnliSettings, "evaluate --test_data=a --run_dir=b", "run_dir"),
        (SnliSettings, "export --init_from=a", "init_from"),
        (SnliSettings, "classify a --labels=b,c --premise_column=d", "premise_column"),
        (SnliSettings, "audit --input=a --dev_data=b", "dev_data"),
        (SnliSettings, "augment --input=a --epochs=1", "epochs"),
        (SnliSettings, "inspect --input=a --report=b", "report"),
        (SnliSettings, "train --train_data=a --labels=b,c", "labels"),
        (AutosumSettings, "explain a b --nospeaker_roles", "speaker_roles"),
        (AutosumSettings, "train --train_data=a --input=b", "input"),
    ],
)
def test_a_flag_that_the_command_does_not_use_is_an_error(kind, command, unused):
    with pytest.raises(SettingError, match=f"^{command.split()[0]} does not use `{unused}`"):
        cli.read_command(kind, command.split())


@pytest.mark.parametrize("kind", [SnliSettings, AutosumSettings])
def test_every_flag_belongs_to_some_command(kind):
    assert set().union(*kind.commands.values()) == names_in(kind)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {}),
        ({"beam_width": 3}, {"decoding": "beam", "beam_width": 3}),
        ({"samples": 2, "epochs": 1}, {"decoding": "consensus", "samples": 2}),
        ({"samples": 2, "decoding": "beam"}, {"decoding": "beam", "samples": 2}),
    ],
)
def test_only_what_was_given_overrides_a_stored_decoding(given, expected):
    assert AutosumSettings.of(given).overrides == expected


def test_the_command_line_spells_a_setting_as_its_flag():
    message = "Give `dev_data`, `epochs=3` or `pointer=False`; see `predict`."
    expected = "Give --dev_data, --epochs=3 or --nopointer; see `predict`."
    assert spelled_as_flags(message, AutosumSettings) == expected


def test_the_settings_import_only_the_standard_library():
    for path in (ROOT / "apps/settings").glob("*.py"):
        outside = {x for x in imports_of(path) if x.split(".")[0] not in sys.stdlib_module_names}
        assert all(name.startswith("nli_apps.settings") for name in outside), path
