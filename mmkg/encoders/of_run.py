"""The encoders of a trained run, which must give new things features like those that it stores."""

import io
from collections.abc import Sequence

import torch.nn.functional as F
from PIL import Image

from mmkg.encoders.attach import Encoders, EncoderSettings
from mmkg.encoders.languages import ENGLISH, MULTILINGUAL, share_of_words
from mmkg.errors import InputError
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph

SAMPLES = 6
# Rounding, also that of another device, stays far below this distance of two unit vectors.
SAME_TEXT = 0.02
LIKE_PICTURE = 0.5
MOST_UNREAD = 0.5


class RunEncoders(Encoders):
    """From a run's recorded `settings`. At its first use, each is checked against `graph`."""

    def __init__(self, settings: EncoderSettings, graph: KnowledgeGraph, device: str) -> None:
        super().__init__(settings, device)
        self.nodes = graph[ENTITY]
        self._checked: set[str] = set()

    def check(self, modality: str) -> None:
        """Refuses an encoder that does not give the stored features of "text" or "image"."""
        if modality not in self._checked and not self._gives_stored(modality):
            name = getattr(self.settings, f"{modality}_encoder")
            things = "texts" if modality == "text" else "pictures"
            raise InputError(
                f"The run's features of {things} are not those that the encoder {name!r} gives, so "
                "new ones cannot be encoded like them. Restore its encoder, or train again from "
                "the start (--from keeps the encoder)."
            )
        self._checked.add(modality)

    def _gives_stored(self, modality: str) -> bool:
        nodes, is_text = self.nodes, modality == "text"
        items = nodes.texts if is_text else nodes.thumbnails
        has = nodes[f"has_{modality}"].tolist() if f"has_{modality}" in nodes else []
        rows = [row for row, encoded in enumerate(has) if encoded and items[row]]
        if not (rows := rows[:: len(rows) // SAMPLES + 1]):
            return True
        if is_text:
            found = self.text([items[row] for row in rows])["pooled"]
        else:
            found = self.image([Image.open(io.BytesIO(items[row])) for row in rows])["pooled"]
        stored = nodes[f"x_{modality}"][rows].cpu()
        if found.shape != stored.shape:
            return False
        if is_text:
            return bool((found - stored).norm(dim=1).max() < SAME_TEXT)
        # Thumbnails show up another model, but not a slightly changed one.
        return bool(F.cosine_similarity(found, stored).max() > LIKE_PICTURE)

    def admit_pictures(self) -> None:
        if not self.settings.image_revision:
            self.check("image")

    def admit_texts(self, texts: Sequence[str]) -> None:
        """Refuses texts of which most are mostly lost, as answers about them would be arbitrary."""
        self.check("text")
        # An emoji beside words costs little.
        words = {t: " ".join(w for w in t.split() if any(map(str.isalnum, w))) or t for t in texts}
        lost = [t for t in texts if share_of_words(words[t], self.text.unread) > MOST_UNREAD]
        if len(lost) > MOST_UNREAD * sum(map(bool, texts)):
            raise InputError(
                f"The run's text encoder {self.settings.text_encoder!r} cannot read "
                f"{lost[0][:80]!r}. Put it in words that the encoder knows, or train again with "
                f"one that reads it, such as --set text_encoder={MULTILINGUAL[ENGLISH]}."
            )
        super().admit_texts(texts)
