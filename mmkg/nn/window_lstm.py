"""MLSFF's path encoder (Zhai et al., 2023), in the form of NCRL (Cheng et al., 2023)."""

import torch
from torch import Tensor, nn

from mmkg.nn.relation_text import RelationText


class WindowLSTM(nn.Module):
    """Names the relation that joins the ends of a path, from the relations along it (MLSFF, §4.3).

        y_i   = the last LSTM state over window i
        mu    = softmax_i(FC(y_i)),  y = sum_i mu_i y_i
        theta = softmax((W_k [R; y]) (W_q y) / sqrt d),  z = theta^T [R; y]

    z replaces the likeliest window, until one window spans what is left. Windows of width 1 cannot
    shorten a path, so their weighted sum is final.

    Args:
        num_relations: The rows of `R`, inverses included.
        channels: Their width `d`.
        window: How many relations a window spans.
        relation_features: `[num_relations / 2, width]` of the relations' texts. Their
            `RelationText` is then a part of `R`.
    """

    def __init__(
        self,
        num_relations: int,
        channels: int = 64,
        window: int = 2,
        relation_features: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.window = window
        self.relations = nn.Parameter(torch.randn(num_relations, channels))
        self.lstm = nn.LSTM(channels, channels, batch_first=True)
        self.window_score = nn.Linear(channels, 1)
        self.query = nn.Linear(channels, channels)
        self.key = nn.Linear(channels, channels)
        self.relation_text = (
            None if relation_features is None else RelationText(relation_features, channels)
        )

    def forward(self, sequences: Tensor) -> Tensor:
        """Log theta `[B, num_relations + 1]`, "none" last, for `sequences` `[B, L]` of relations.

        Pad them with -1. Each row is encoded on its own, so pass each distinct sequence once.
        """
        return self._encode(sequences)[0]

    def with_vectors(self, sequences: Tensor) -> tuple[Tensor, Tensor]:
        """What `forward` gives for the `sequences`, and each one's last `z` `[B, channels]`."""
        log_theta, y, table = self._encode(sequences)
        return log_theta, _attended(log_theta, y, table)

    def _encode(self, sequences: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The last log theta and y of each sequence, and R."""
        table = self.relations + self.relation_text() if self.relation_text else self.relations
        lengths = (sequences >= 0).sum(1)
        log_theta = table.new_zeros(len(sequences), len(table) + 1)
        y = table.new_zeros(len(sequences), table.size(1))
        for length in lengths.unique().tolist():
            rows = (lengths == length).nonzero().flatten()
            x = nn.functional.embedding(sequences[rows, :length], table)
            for out, own in zip((log_theta, y), self._merge(x, table), strict=True):
                out.index_copy_(0, rows, own)
        return log_theta, y, table

    def _merge(self, x: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        paths, length, channels = x.shape
        width = min(self.window, length)
        windows = x.unfold(1, width, 1).transpose(2, 3).reshape(-1, width, channels)
        states = self.lstm(windows)[0][:, -1].view(paths, -1, channels)
        mu = self.window_score(states).softmax(1)
        y = (mu * states).sum(1)

        query = self.query(y) / channels**0.5
        own = (query * self.key(y)).sum(1, keepdim=True)
        log_theta = torch.cat([query @ self.key(table).T, own], 1).log_softmax(1)
        if width in (1, length):
            return log_theta, y
        z = _attended(log_theta, y, table)
        chosen = mu.argmax(1, keepdim=True)
        place = torch.arange(length - width + 1, device=x.device).view(1, -1, 1)
        rest = torch.where(place < chosen, x[:, : length - width + 1], x[:, width - 1 :])
        return self._merge(torch.where(place == chosen, z.unsqueeze(1), rest), table)


def _attended(log_theta: Tensor, y: Tensor, table: Tensor) -> Tensor:
    theta = log_theta.clamp(min=-30).exp()
    return theta[:, :-1] @ table + theta[:, -1:] * y
