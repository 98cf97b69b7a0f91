"""A model that is opened once, and then serves every command and thread."""

import logging
import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from onmt_npmi.checkpoints.format import Checkpoint
from onmt_npmi.checkpoints.stored import StoredModel
from onmt_npmi.host.tokenizer import Tokenizer

if TYPE_CHECKING:
    from onmt_npmi.host.saved_model import SavedModel
    from onmt_npmi.quality import Quality

logger = logging.getLogger(__name__)


def load_model(model: "Path | str | Model", device: str = "auto") -> "Model":
    """Open a checkpoint, ours or a stock one, or an export's folder. A loaded model stays as it is."""
    return model if isinstance(model, Model) else Model(model, device)


class Model(StoredModel):
    """Its config, its tokenizer and its networks, each built when it is first needed."""

    def __init__(
        self, path: Path | str, device: str = "auto", *, checkpoint: Checkpoint | None = None
    ) -> None:
        super().__init__(path, checkpoint=checkpoint)
        self.device = _resolve_device(str(device), self.is_ctranslate2)  # "cpu" or "cuda:N"
        self._networks: dict[str, SavedModel] = {}
        self._building = threading.Lock()

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenization)

    def network(self, role: str = "translation") -> "SavedModel":
        """The translation model, or the language model with this role."""
        import torch

        from onmt_npmi.host import saved_model
        from onmt_npmi.host.models.layers import speed_up

        with self._building:
            if role not in self._networks:
                weights = self.checkpoint if role == "translation" else self.extension.language_models[role]
                network = saved_model.load_model(weights, self.device)
                speed_up(network.model, torch.device(self.device))
                self._networks[role] = network
            return self._networks[role]

    @cached_property
    def quality(self) -> "Quality":
        """What judges a pair, with the statistics that training gathered."""
        from onmt_npmi.quality import Quality

        quality = Quality(*(tuple(self.network().vocabs[side].ids_to_tokens) for side in ("src", "tgt")))
        if not quality.restore(self.extension.objective):
            logger.warning(
                "The checkpoint has no statistics of its corpus, so `quality` uses rough defaults."
            )
        return quality.to(self.device)


def _resolve_device(name: str, is_ctranslate2: bool) -> str:
    """Torch is asked only where there may be a GPU. CTranslate2 too then runs on the CUDA libraries that it loads."""
    if name == "cpu":
        return name
    if name == "auto" and is_ctranslate2:
        import ctranslate2

        if not ctranslate2.get_cuda_device_count():
            return "cpu"
    from onmt_npmi.host.saved_model import resolve_device

    return str(resolve_device(name))
