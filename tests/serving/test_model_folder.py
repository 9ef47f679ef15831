import json
import shutil
from pathlib import Path

import keras
import pytest

from nli_layers.errors import InputError
from nli_layers.tasks import PairClassifier, Summarizer
from tests.serving.exports import assert_same

# Written by released versions. Never regenerate one: every later version must open it.
STORED = Path(__file__).with_name("stored")
# The rows whose summaries `max_length` cuts, which did not set `truncated` then.
CUT_SUMMARIES = {"autosum_format_1": [0, 1], "autosum_format_3": [1]}
# Its first rules for chats ignored `max_length`. This is what its release gave under the second.
BY_TODAYS_RULES = {
    "autosum_format_2": {
        "summary": ["多久没换火花塞了？", "检查刹车片。"],
        "score": [0.078316614, 0.048632756],
        "truncated": [True, True],
    }
}
KINDS = {kind.name: kind for kind in (PairClassifier, Summarizer)}


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_stored_folder_gives_the_outputs_that_it_gave_then(folder):
    task = KINDS[folder.name.split("_")[0]].load(folder)
    then = json.loads((folder / "expected.json").read_bytes())
    results = task.predict(*then["inputs"])
    if task.name == "snli" and "evidence" not in then["outputs"]:
        # It judges a premise from its start, as it did.
        judged = [result.pop("evidence") for result in results]
        assert all(map(str.startswith, then["inputs"][0], judged)) and not task.long_premise
    for row in CUT_SUMMARIES.get(folder.name, []):
        then["outputs"]["truncated"][row] = True
    assert_same(BY_TODAYS_RULES.get(folder.name, then["outputs"]), results)


def test_a_task_is_unpickled_from_the_module_and_the_settings_of_its_release():
    task = Summarizer.load(STORED / "autosum_format_3")
    then = json.loads((STORED / "autosum_format_3/config.json").read_bytes())["settings"]
    assert Summarizer(task.model, task.vocabularies, then).settings == task.settings
    assert [type(x).__module__ for x in (task, task.vocabulary)] + [PairClassifier.__module__] == [
        "nli_layers.tasks.summaries.summarizer",
        "nli_layers.text.vocabulary",
        "nli_layers.tasks.pairs.classifier",
    ]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "snli_format_1", tmp_path / "model")


def test_a_newer_format_is_refused_by_name(folder):
    (folder / "config.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="format version 99"):
        PairClassifier.load(folder)


def test_a_folder_with_code_in_it_is_refused(folder):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Lambda(lambda x: x)])
    model.save(folder / "model.keras")
    with pytest.raises(InputError, match="Lambda"):
        PairClassifier.load(folder)


def test_a_model_is_not_saved_over_other_files(folder):
    task = PairClassifier.load(folder)
    with pytest.raises(InputError, match="something other than this model"):
        task.save(folder.parent)
    assert [path.name for path in folder.parent.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("name", "group", "meant", "change"),
    [
        ("snli", "model", {"encoder": "bilstm"}, {"encoder": "transformer"}),
        ("autosum", "decoding", {"decoding": "beam"}, {"decoding": "consensus"}),
    ],
)
def test_a_setting_that_format_1_lacks_means_what_it_did_then(tmp_path, name, group, meant, change):
    folder = shutil.copytree(STORED / f"{name}_format_1", tmp_path / "model")
    task = KINDS[name].load(folder)
    whole = task.settings[group]
    assert meant.items() <= whole.items()

    def save(settings):
        KINDS[name](task.model, task.vocabularies, task.settings | {group: settings}).save(folder)

    with pytest.raises(InputError, match="something other than this model"):
        save(whole | change)
    save(whole)
    assert json.loads((folder / "config.json").read_bytes())["format_version"] == 5


def cut(content):
    return content[: len(content) // 2]


def with_settings(**changes):
    def edit(content):
        config = json.loads(content)
        settings = {k: x for k, x in (config["settings"] | changes).items() if x is not None}
        return json.dumps(config | {"settings": settings}).encode()

    return edit


@pytest.mark.parametrize(
    ("name", "file", "damage"),
    [
        ("snli", "vocabulary.txt", cut),
        ("snli", "vocabulary.txt", lambda content: content + b"extra\n"),
        ("snli", "vocabulary.txt", lambda content: content * 2),
        ("snli", "vocabulary.txt", lambda content: b""),
        ("snli", "config.json", cut),
        ("snli", "config.json", with_settings(labels=None)),
        ("snli", "config.json", with_settings(labels=["a", "b"])),
        ("snli", "config.json", with_settings(model=None)),
        ("snli", "model.keras", cut),
        ("snli", "model.keras", lambda content: content[:-900] + b"x" * 9 + content[-891:]),
        ("autosum", "vocabulary.txt", lambda content: content[: content.rindex(b"\n", 0, -1) + 1]),
        ("autosum", "config.json", with_settings(decoding={})),
    ],
)
def test_a_damaged_file_is_named_in_one_line(tmp_path, name, file, damage):
    path = shutil.copytree(STORED / f"{name}_format_2", tmp_path / "model") / file
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"^{path} is damaged[^\n]*$"):
        KINDS[name].load(path.parent)


def test_an_older_hugging_face_folder_takes_new_weights_and_runs_in_bfloat16(tmp_path):
    folder = shutil.copytree(STORED / "snli_hugging_face", tmp_path / "model")
    then = json.loads((folder / "expected.json").read_bytes())
    PairClassifier.load(folder).save(folder)
    results = PairClassifier.load(folder).with_precision("mixed_bfloat16").predict(*then["inputs"])
    for result, probabilities in zip(results, then["outputs"]["probabilities"], strict=True):
        assert result["probabilities"] == pytest.approx(probabilities, abs=0.05)
