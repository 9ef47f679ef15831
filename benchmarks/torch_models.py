"""The reference models in PyTorch, each giving its loss on a batch of ids."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional


class Bidirectional(nn.Module):
    """Reverses each row within its length: on a CPU that is faster than packed sequences."""

    def __init__(self, kind: type[nn.LSTM] | type[nn.GRU], inputs: int, units: int) -> None:
        super().__init__()
        self.ahead, self.back = (kind(inputs, units, batch_first=True) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        rows, length = torch.arange(len(x))[:, None], x.shape[1]
        flip = (mask.sum(1, keepdim=True) - 1 - torch.arange(length)) % length
        return torch.cat([self.ahead(x)[0], self.back(x[rows, flip])[0][rows, flip]], -1)


class PairModel(nn.Module):
    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, 300)
        self.encoder = Bidirectional(nn.LSTM, 300, 128)
        self.head = nn.Sequential(
            nn.Linear(4096, 512), nn.ReLU(), nn.Dropout(0.3), nn.Linear(512, 3)
        )

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        ids = [batch["premise"], batch["hypothesis"]]
        a_mask, b_mask = (side > 0 for side in ids)
        # One look-up, so that there is one gradient of the table's size.
        embedded = self.embedding(torch.cat(ids, 1)).split([side.shape[1] for side in ids], 1)
        a, b = (functional.dropout(x, 0.2) for x in map(self.encoder, embedded, (a_mask, b_mask)))
        scores = (a @ b.mT / 16).masked_fill(~(a_mask[:, :, None] & b_mask[:, None]), -1e9)
        pooled = []
        for x, aligned, mask in (
            (a, scores.softmax(2) @ b, a_mask),
            (b, scores.softmax(1).mT @ a, b_mask),
        ):
            joined, real = torch.cat([x, aligned, x - aligned, x * aligned], -1), mask[:, :, None]
            pooled += [
                (joined * real).sum(1) / real.sum(1),
                joined.masked_fill(~real, -1e9).max(1)[0],
            ]
        return functional.cross_entropy(self.head(torch.cat(pooled, -1)), batch["targets"])


class SummaryModel(nn.Module):
    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, 256)
        self.encoder = Bidirectional(nn.GRU, 256, 256)
        self.bridge, self.cell = nn.Linear(512, 256), nn.GRUCell(256 + 512, 256)
        self.key, self.query = nn.Linear(512, 256, bias=False), nn.Linear(256, 256)
        self.score = nn.Linear(256, 1, bias=False)
        self.output = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(1024, 256), nn.Linear(256, vocabulary_size)
        )

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        source, target = batch["source"], batch["target"].long()
        mask = source > 0
        memory = self.encoder(functional.dropout(self.embedding(source), 0.1), mask)
        last = memory[torch.arange(len(source)), mask.sum(1) - 1, :256]
        state = self.bridge(torch.cat([last, memory[:, 0, 256:]], -1)).tanh()
        memory = functional.dropout(memory, 0.1)
        keys, features = self.key(memory), []
        for embedded in functional.dropout(self.embedding(target[:, :-1]), 0.1).unbind(1):
            scores = self.score((keys + self.query(state)[:, None]).tanh())[:, :, 0]
            weights = functional.dropout(scores.masked_fill(~mask, -1e9).softmax(1), 0.1)
            context = (weights[:, None] @ memory)[:, 0]
            state = self.cell(torch.cat([embedded, context], -1), state)
            features.append(torch.cat([state, context, embedded], -1))
        real = target[:, 1:] > 0
        return functional.cross_entropy(
            self.output(torch.stack(features, 1)[real]), target[:, 1:][real]
        )
