import keras
import numpy as np

from nli_layers import CrossEncoder
from nli_layers.layers.masking import mask_of
from tests.layers.arrays import to_numpy, to_tensors


def test_each_token_gets_the_state_of_its_place_in_the_joined_row():
    names = ("token_ids", "segment_ids", "padding_mask")
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in names}
    ids, segments, mask = inputs.values()
    # Each state tells its token, its segment and how many real tokens there are up to it.
    told = keras.ops.stack([ids, segments, keras.ops.cumsum(mask, axis=1)], axis=-1)
    encoder = CrossEncoder(keras.Model(inputs, told))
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
