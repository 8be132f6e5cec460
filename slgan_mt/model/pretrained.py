"""Load a Hugging Face checkpoint as an encoder and a tokenizer."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from slgan_mt.data.sentence import HUB, Unit
from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.errors import InputError
from slgan_mt.model.encoder import Encoder, EncoderSizes, PackedEncoder, PaddedEncoder, padded_settings
from slgan_mt.storage.files import lfs_pointer

_PACKABLE = ("bert", "roberta", "xlm-roberta", "electra")
_LAYER_PARTS = {
    "qkv": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "mix": ("attention.output.dense",),
    "mix_norm": ("attention.output.LayerNorm",),
    "up": ("intermediate.dense",),
    "down": ("output.dense",),
    "down_norm": ("output.LayerNorm",),
}


class Pretrained:
    def __init__(self, name: str, canonical: bool = True) -> None:
        logging.set_verbosity_error()  # the unused language-model head is no news
        logging.disable_progress_bar()
        self.name, self._canonical = name, canonical
        # A mistyped path must not be sent to the hub as a name.
        if not name.startswith(HUB) and not Path(name).is_dir() and "/" in name and Path(name).parent.is_dir():
            raise InputError(
                f"Cannot load the encoder {name}: there is no such folder. For one on the hub, write {HUB}{name}."
            )
        self.config = self._load(AutoConfig)
        self.depth: int = self.config.num_hidden_layers
        self._weights: dict[str, torch.Tensor] = {}

    def tokenizer(self, window: int | None, unit: Unit = "char") -> PieceTokenizer:
        tokenizer = self._load(AutoTokenizer)
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f"The encoder {self.name} has no fast tokenizer (tokenizer.json). Choose one that has.")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"The encoder {self.name} has no vocabulary. Save its tokenizer beside its weights.")
        limit = min(getattr(self.config, "max_position_embeddings", 512) - self._skipped, tokenizer.model_max_length)
        if window and window > limit:
            raise InputError(f"window={window} is out of range for {self.name}. The nearest valid value is {limit}.")
        return PieceTokenizer(
            tokenizer.backend_tokenizer, tokenizer.unk_token_id or 0, window or min(limit, 512), unit, self._canonical
        )

    def encoder(self, dropout: float, layers: int | None = None) -> Encoder:
        """A fresh copy of the encoder, or of its first `layers` layers."""
        config = self.config
        absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
        causal = getattr(config, "is_decoder", False)
        if config.model_type in _PACKABLE and config.hidden_act == "gelu" and absolute and not causal:
            return self._packed(dropout, layers or self.depth)
        return PaddedEncoder(self._model(**padded_settings(config, dropout, layers)).train())

    @property
    def _skipped(self) -> int:
        """RoBERTa and its kin count positions from just past the padding index."""
        counts_from_padding = "roberta" in self.config.model_type or self.config.model_type in ("camembert", "mpnet")
        return self.config.pad_token_id + 1 if counts_from_padding else 0

    def _packed(self, dropout: float, layers: int) -> PackedEncoder:
        config = self.config
        source = self._weights = self._weights or self._model().state_dict()
        # Every piece is of segment 0, so that embedding folds into the positions'.
        segment = source["embeddings.token_type_embeddings.weight"][0]
        weights = {
            "pieces.weight": source["embeddings.word_embeddings.weight"].clone(),
            "positions.weight": source["embeddings.position_embeddings.weight"][self._skipped :] + segment,
        }
        parts: dict[str, tuple[str, ...]] = {"norm": ("embeddings.LayerNorm",)}
        if "embeddings_project.weight" in source:
            parts["widen"] = ("embeddings_project",)
        for layer in range(layers):
            for part, origins in _LAYER_PARTS.items():
                parts[f"layers.{layer}.{part}"] = tuple(f"encoder.layer.{layer}.{origin}" for origin in origins)
        for part, origins in parts.items():
            for kind in ("weight", "bias"):
                weights[f"{part}.{kind}"] = torch.cat([source[f"{origin}.{kind}"] for origin in origins])

        sizes = EncoderSizes(
            vocabulary=config.vocab_size,
            positions=len(weights["positions.weight"]),
            embedding=len(segment),
            width=config.hidden_size,
            inner=config.intermediate_size,
            heads=config.num_attention_heads,
            layers=layers,
            epsilon=config.layer_norm_eps,
        )
        with torch.device("meta"):
            encoder = PackedEncoder(sizes, dropout)
        encoder.load_state_dict(weights, assign=True)
        return encoder

    def _model(self, **changes: Any) -> Any:
        model, report = self._load(AutoModel, dtype=torch.float32, output_loading_info=True, **changes)
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(f"The encoder {self.name} lacks {len(missing)} of its weights, such as {missing[0]}.")
        return model

    def _load(self, loader: Any, **options: Any) -> Any:
        try:
            return loader.from_pretrained(self.name.removeprefix(HUB), trust_remote_code=False, **options)
        except (EOFError, RuntimeError, SafetensorError, UnpicklingError) as error:
            cause = (
                lfs_pointer(Path(self.name))
                or f"its weights are damaged or incomplete ({str(error)[:200]}). Fetch it again."
            )
            raise InputError(f"Cannot load the encoder {self.name}: {cause}") from None
        except (ImportError, OSError, ValueError) as error:
            if cause := lfs_pointer(Path(self.name)):
                raise InputError(f"Cannot load the encoder {self.name}: {cause}") from None
            raise InputError(
                f"Cannot load the encoder {self.name}. Check its name and the network, or fetch it elsewhere and set "
                f"encoder to that folder; a model trained here goes in start_from. {' '.join(str(error).split())}"
            ) from None
