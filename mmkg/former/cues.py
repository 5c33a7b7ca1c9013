"""R-MKG's dynamic cue layer."""

import torch.nn.functional as F
from torch import Tensor, nn

HIDDEN = 64
# A cue starts no larger than a word's embedding, so that it does not drown the prompt.
INITIAL_GAIN = 0.02


class CueLayer(nn.Module):
    """Soft prompt tokens that depend on the input (R-MKG, equations 2 to 5):

        p = LayerNorm(W_p ELU(Enc(x)) + b_p)

    Enc is a linear map of the mean of a modality's real tokens, so like inputs get like cues.

    Args:
        in_channels: The tokens' width.
        out_channels: The cues' width.
        cues: How many to make for each input.
    """

    def __init__(self, in_channels: int, out_channels: int, cues: int) -> None:
        super().__init__()
        self.encoder = nn.Linear(in_channels, HIDDEN)
        self.project = nn.Linear(HIDDEN, cues * out_channels)
        self.norm = nn.LayerNorm(out_channels, eps=1e-5)
        nn.init.constant_(self.norm.weight, INITIAL_GAIN)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """`tokens` `[B, L, in_channels]` and `mask` `[B, L]` to `[B, cues, out_channels]`."""
        mean = tokens.where(mask.unsqueeze(2), 0).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
        cues = self.project(F.elu(self.encoder(mean)))
        return self.norm(cues.unflatten(1, (-1, len(self.norm.weight))))
