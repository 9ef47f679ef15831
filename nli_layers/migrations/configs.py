"""The configs of stored layers and the settings of model folders, in today's form."""

from typing import Any

Config = dict[str, Any]

# No vocabulary is this large.
NO_SUCH_ID = 2**31 - 1
# The settings that model folders before format 4 may lack, with the values that they meant.
_PAIR_MODEL = {
    "encoder": "bilstm",
    "encoder_layers": 0,
    "encoder_heads": 4,
    "backbone": None,
    "long_premise": 0,
    "blocks": 2,
}
_SUMMARY_MODEL = {"kernel_size": 0}
_CHAT_TEXT: Config = {"asker_tags": [], "answerer_tags": []}
_DECODING = {
    "decoding": "beam",
    "samples": 32,
    "candidates": ["extracts"],
    "sample_padding": 30,
    "length_offset": 20,
}
# A run of that time lacks them too.
LATER_SETTINGS = _PAIR_MODEL | _SUMMARY_MODEL | _CHAT_TEXT | _DECODING


def upgraded_search(config: Config) -> tuple[Config, bool]:
    """The config, and whether its `end_id` must be a token of the vocabulary.

    The first searches, which have no `adjust`, could name ids that no token has. Such an id bans
    nothing, and as the `end_id` it lets every sequence run to `max_length`.
    """
    if "adjust" in config:
        return config, config["end_id"] != [NO_SUCH_ID]
    return config | {
        "adjust": None,
        "end_id": config["end_id"] if config["end_id"] >= 0 else NO_SUCH_ID,
        "banned_ids": [token for token in config["banned_ids"] if token >= 0],
    }, False


def upgraded_cross_encoder(config: Config) -> Config:
    """The first ones took zero for padding, whatever their backbone."""
    return {"pad_id": 0} | config


def upgraded_model_settings(task: str, settings: Config) -> Config:
    """It goes by what `settings` hold, since those of a pickled task come without a version."""
    if task == "snli":
        model = _PAIR_MODEL | settings["model"]
        # Before format 5, every Hugging Face classifier had BERT's layers.
        if bert := model.pop("bert", None):
            model["backbone"] = {"family": "bert", **bert}
        return settings | {"model": model}
    settings = dict(settings)
    # Before format 4, the way of decoding stood in a group of its own.
    decoding = _DECODING | settings["decoding"] | settings.pop("reranking", {})
    # It chose between two sets of rules for reading chats. Today's serve every model.
    text = {key: value for key, value in settings["text"].items() if key != "chat_rules"}
    model = _SUMMARY_MODEL | settings["model"]
    return settings | {"model": model, "text": _CHAT_TEXT | text, "decoding": decoding}
