"""Save a model for ONNX Runtime, with what that does to its scores."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from slgan_mt.encoding.units import split_units
from slgan_mt.errors import InputError
from slgan_mt.evaluation.evaluator import Evaluator, TestSet
from slgan_mt.model.encoder import EncoderSizes
from slgan_mt.model.student import StudentSizes
from slgan_mt.storage.card import section
from slgan_mt.storage.model_folder import check_destination, save_model
from slgan_mt.storage.spec import ModelSpec, OnnxGraph, Weights
from slgan_mt.tagging.onnx_graph import GraphWriter
from slgan_mt.tagging.tagger import Tagger
from slgan_mt.tagging.torch_backend import TorchNetwork


def export_model(
    spec: ModelSpec, weights: Weights, folder: Path, int8: bool, dev: Mapping[str, TestSet]
) -> dict[str, dict[str, float]]:
    """Returns each dev set's F1 in torch's fp32, its F1 as exported, and the change."""
    if spec.graph:
        raise InputError("The model is an export already. Export the trained model instead.")
    if "padded" in spec.encoder:
        raise InputError(
            f"The model's encoder is of the type {spec.encoder['padded']['model_type']}, which runs only in "
            "torch. BERT, RoBERTa, XLM-R, ELECTRA and students can be exported."
        )
    check_destination(folder, exported=True)
    trained = Tagger(spec, weights, "cpu", "fp32")
    sizes = (
        EncoderSizes(**spec.encoder["packed"]) if "packed" in spec.encoder else StudentSizes(**spec.encoder["student"])
    )
    onnx = GraphWriter(weights, sizes, _mean_inputs(trained, sizes) if int8 else {}).model(len(spec.heads))
    graph = OnnxGraph("int8" if int8 else "fp32", onnx)
    crfs = {name: weight for name, weight in weights.items() if ".crf." in name}
    exported = Tagger(replace(spec, graph=graph), crfs)

    evaluation = Evaluator(spec, dev)
    before, after = (evaluation.run(tagger).scores for tagger in (trained, exported))
    pairs = {name: (before[name]["f1"], after[name]["f1"]) for name in dev}
    rows = [(name, f"{100 * old:.2f}", f"{100 * new:.2f}") for name, (old, new) in pairs.items()]
    headings = "Task", "Dev F1, trained", "Dev F1, exported"
    exported.spec.card += section(f"Export to ONNX in {graph.precision}", headings, rows or [("not measured",)])
    save_model(folder, exported.spec, crfs)
    return {name: {"trained_f1": old, "f1": new, "change": new - old} for name, (old, new) in pairs.items()}


@torch.inference_mode()
def _mean_inputs(tagger: Tagger, sizes: EncoderSizes | StudentSizes) -> dict[str, Tensor]:
    """Of the linear layers in the encoder's blocks, on random pieces: they depend little on the text."""
    means: dict[str, Tensor] = {}
    hooks = [
        module.register_forward_pre_hook(lambda _, inputs, name=name: means.update({name: inputs[0].mean(0)}))
        for name, module in cast(TorchNetwork, tagger.network).generator.named_modules()
        if isinstance(module, nn.Linear) and name.startswith("encoder.layers")
    ]
    pieces, windows, rows = tagger.spec.tokenizer(split_units("." * 400, "char"), np.arange(0, 401, 40))
    pieces[rows] = np.random.default_rng(0).integers(sizes.vocabulary, size=len(rows))
    tagger.network.logits(pieces, np.array(windows))
    for hook in hooks:
        hook.remove()
    return means
