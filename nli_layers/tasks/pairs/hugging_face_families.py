"""How Hugging Face's model families name their settings and weights, and how they differ."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Family:
    """The defaults are BERT's.

    Attributes:
        config_keys: For the width and for `PooledBert`'s arguments, their keys in `config.json`.
        prefix, blocks, block_parts, hidden, logits: The names of the weights.
        first_position: The row of the position table that the first token takes.
        reads_segments: Whether the second text has a segment embedding of its own. If not, and
            there is such a table, every token takes its first row.
        tokenizer_classes: Those of transformers that give this family its usual inputs.
        fixed: Settings of `config.json` that must have these values, beside those of any family.
    """

    config_keys: dict[str, str]
    block_parts: dict[str, str]
    prefix: str = "bert"
    blocks: str = "encoder.layer"
    hidden: str = "bert.pooler.dense"
    logits: str = "classifier"
    head_activation: str = "tanh"
    first_position: int = 0
    has_segment_table: bool = True
    reads_segments: bool = True
    byte_pairs: bool = False
    tokenizer_classes: tuple[str, ...] = ("BertTokenizer",)
    fixed: dict[str, object] = dataclasses.field(default_factory=dict)


BERT = Family(
    config_keys={
        "width": "hidden_size",
        "num_layers": "num_hidden_layers",
        "num_heads": "num_attention_heads",
        "hidden_width": "intermediate_size",
        "dropout": "hidden_dropout_prob",
    },
    block_parts={
        "query": "attention.self.query",
        "key": "attention.self.key",
        "value": "attention.self.value",
        "mix": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "expand": "intermediate.dense",
        "contract": "output.dense",
        "output_norm": "output.LayerNorm",
    },
)
ROBERTA = dataclasses.replace(
    BERT,
    prefix="roberta",
    hidden="classifier.dense",
    logits="classifier.out_proj",
    first_position=2,
    reads_segments=False,
    byte_pairs=True,
    tokenizer_classes=("RobertaTokenizer",),
    # transformers counts RoBERTa's positions from this id.
    fixed={"pad_token_id": 1},
)
DISTILBERT = Family(
    config_keys={
        "width": "dim",
        "num_layers": "n_layers",
        "num_heads": "n_heads",
        "hidden_width": "hidden_dim",
        "dropout": "dropout",
    },
    block_parts={
        "query": "attention.q_lin",
        "key": "attention.k_lin",
        "value": "attention.v_lin",
        "mix": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "expand": "ffn.lin1",
        "contract": "ffn.lin2",
        "output_norm": "output_layer_norm",
    },
    prefix="distilbert",
    blocks="transformer.layer",
    hidden="pre_classifier",
    head_activation="relu",
    has_segment_table=False,
    tokenizer_classes=("DistilBertTokenizer", "BertTokenizer"),
    reads_segments=False,
)

# By `model_type`.
FAMILIES = {"bert": BERT, "roberta": ROBERTA, "distilbert": DISTILBERT}
