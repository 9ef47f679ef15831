import keras
import numpy as np
import pytest

from nli_layers import CrossEncoder
from nli_layers.layers.masking import mask_of
from tests.layers.arrays import to_numpy, to_tensors


def telling_backbone(kind=keras.Model):
    """Each state tells its token, its segment and how many real tokens there are up to it."""
    names = ("token_ids", "segment_ids", "padding_mask")
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in names}
    ids, segments, mask = inputs.values()
    told = keras.ops.stack([ids, segments, keras.ops.cumsum(mask, axis=1)], axis=-1)
    return kind(inputs, {"sequence_output": told, "pooled_output": ids})


def test_each_token_gets_the_state_of_its_place_in_the_joined_row():
    encoder = CrossEncoder(telling_backbone())
    a_ids, b_ids = np.int32([[2, 7, 8, 3], [2, 3, 0, 0]]), np.int32([[2, 3, 0], [2, 9, 3]])
    a, b = encoder(*to_tensors([a_ids, b_ids]))
    assert to_numpy(a).tolist() == [
        [[2, 0, 1], [7, 0, 2], [8, 0, 3], [3, 0, 4]],
        [[2, 0, 1], [3, 0, 2], [0, 0, 0], [0, 0, 0]],
    ]
    assert to_numpy(b).tolist() == [
        [[2, 0, 1], [3, 1, 5], [0, 0, 0]],
        [[2, 0, 1], [9, 1, 3], [3, 1, 4]],
    ]
    assert to_numpy(mask_of(b)).tolist() == (b_ids > 0).tolist()


def test_robertas_start_is_no_padding_and_its_texts_are_parted_by_two_separators():
    ids = to_tensors([np.int32([[0, 7, 2, 1]]), np.int32([[0, 9, 2, 1]])])
    joined = CrossEncoder(telling_backbone(), pad_id=1, separator_id=2, pooled=True)(*ids)
    assert to_numpy(joined).tolist() == [[0, 7, 2, 2, 9, 2, 1, 1]]
    a, b = CrossEncoder(telling_backbone(), pad_id=1, separator_id=2)(*ids)
    assert to_numpy(a).tolist() == [[[0, 0, 1], [7, 0, 2], [2, 0, 3], [0, 0, 0]]]
    assert to_numpy(b).tolist() == [[[0, 0, 1], [9, 1, 5], [2, 1, 6], [0, 0, 0]]]


def test_a_roberta_backbone_must_be_told_its_padding():
    class RobertaBackbone(keras.Model):
        pass

    with pytest.raises(ValueError, match="pad_id=1, separator_id=2"):
        CrossEncoder(telling_backbone(RobertaBackbone))
