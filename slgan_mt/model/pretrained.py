"""Load a Hugging Face checkpoint as an encoder and a tokenizer."""

from typing import Any

import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from slgan_mt.encoding.pieces import PieceTokenizer
from slgan_mt.errors import InputError
from slgan_mt.model.encoder import Encoder, EncoderSizes, PackedEncoder, PaddedEncoder, padded_settings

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
    def __init__(self, name: str) -> None:
        logging.set_verbosity_error()  # the unused language-model head is no news
        logging.disable_progress_bar()
        self.name = name
        self.config = self._load(AutoConfig)
        self._weights: dict[str, torch.Tensor] = {}

    def tokenizer(self, window: int | None) -> PieceTokenizer:
        tokenizer = self._load(AutoTokenizer)
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f"The encoder {self.name} has no fast tokenizer (tokenizer.json). Choose one that has.")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"The encoder {self.name} has no vocabulary. Save its tokenizer beside its weights.")
        limit = min(getattr(self.config, "max_position_embeddings", 512) - self._skipped, tokenizer.model_max_length)
        if window and window > limit:
            raise InputError(f"window={window} is out of range for {self.name}. The nearest valid value is {limit}.")
        return PieceTokenizer(tokenizer.backend_tokenizer, tokenizer.unk_token_id or 0, window or min(limit, 512))

    def encoder(self, dropout: float, layers: int | None = None) -> Encoder:
        """A fresh copy of the encoder, or of its first `layers` layers."""
        config, depth = self.config, self.config.num_hidden_layers
        if layers and layers > depth:
            raise InputError(
                f"gan.layers={layers} is out of range for {self.name}. The nearest valid value is {depth}."
            )
        absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
        causal = getattr(config, "is_decoder", False)
        if config.model_type in _PACKABLE and config.hidden_act == "gelu" and absolute and not causal:
            return self._packed(dropout, layers or depth)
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
            return loader.from_pretrained(self.name, trust_remote_code=False, **options)
        except (ImportError, OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the encoder {self.name}. Check its name and the network, or fetch it elsewhere and set "
                f"encoder to that folder; a model trained here goes in start_from. {' '.join(str(error).split())}"
            ) from None
