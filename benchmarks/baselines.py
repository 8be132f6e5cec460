"""Baselines A and B: `python -m benchmarks.baselines CONTENDER SETTINGS=EPOCHS…` writes CONTENDER.json beside each.

Their loops are bare: batches are padded and pinned before the clock starts, and nothing is logged.
"""

import gc
import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoModelForTokenClassification

from benchmarks.stock_slgan import StockSlgan
from benchmarks.workload import Padded, Workload
from slgan_mt.model.hardware import has_bf16

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class TokenClassifier:
    """A. It has one head, so a sentence that several tasks label is trained on once."""

    def __init__(self, workload: Workload, compiled: bool) -> None:
        self.model = AutoModelForTokenClassification.from_pretrained(
            workload.config.encoder, num_labels=max(workload.tag_counts)
        ).to(DEVICE)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=5e-5, fused=True)
        self.autocast = torch.autocast(DEVICE.type, torch.bfloat16, enabled=has_bf16(DEVICE))
        if compiled:
            self.model.base_model.compile(dynamic=True)

    def step(self, batch: Padded) -> None:
        with self.autocast:
            loss = self.model(batch.pieces, batch.real, labels=batch.gold.amax(0)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def decode(self, batch: Padded) -> Any:
        with self.autocast, torch.compiler.set_stance("force_eager"):  # not worth a second compilation
            return self.model(batch.pieces, batch.real).logits.argmax(-1).tolist()


class StockTrainer:
    """B, under ZeRO-2 with DeepSpeed's defaults and fused AdamW."""

    def __init__(self, workload: Workload) -> None:
        import deepspeed

        deepspeed.ops.__compatible_ops__.clear()
        self.model = StockSlgan(workload.config.encoder, workload.tag_counts, workload.config.gan)
        settings = {
            "train_batch_size": workload.config.train.batch_size,
            "zero_optimization": {"stage": 2, "reduce_bucket_size": 5e7},
            "bf16": {"enabled": has_bf16(DEVICE)},
        }
        optimizer = torch.optim.AdamW(self.model.to(DEVICE).parameters(), lr=5e-5, fused=True)
        self.engine = deepspeed.initialize(model=self.model, optimizer=optimizer, config=settings)[0]
        self.decode = self.model.decode

    def step(self, batch: Padded) -> None:
        self.engine.backward(self.engine(batch))
        self.engine.step()


def run(contender: str, settings: Path, epochs: int) -> dict[str, Any]:
    workload = Workload(settings)
    trainer = StockTrainer(workload) if contender == "B" else TokenClassifier(workload, contender == "A-compiled")

    @torch.no_grad()
    def evaluate(split: str) -> None:
        trainer.model.eval()
        for batch in workload.batches(sorted(workload.examples[split], key=lambda example: len(example.pieces.ids))):
            trainer.decode(batch.to(DEVICE))

    timings = []
    for epoch in range(epochs):
        examples = workload.epoch(epoch, grouped=contender == "A-grouped")
        batches = list(workload.batches(examples))
        trainer.model.train()
        began = time.perf_counter()
        for batch in batches:
            trainer.step(batch.to(DEVICE))
        torch.get_device_module(DEVICE).synchronize()
        timings.append({"sentences": len(examples), "seconds": time.perf_counter() - began})
        evaluate("dev")
    evaluate("test")
    weights = {name: weight.to("cpu", copy=True) for name, weight in trainer.model.state_dict().items()}
    save_file(weights, settings.with_name("baseline.safetensors"))
    if isinstance(trainer, StockTrainer):
        trainer.engine.destroy()
    return {"epochs": timings} | ({"peak_gpu_bytes": torch.cuda.max_memory_reserved()} if DEVICE.type == "cuda" else {})


def main(contender: str, *jobs: str) -> None:
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans afresh for every padded length
    if contender == "B":
        torch.distributed.init_process_group(
            "nccl" if DEVICE.type == "cuda" else "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
        )
    for job in jobs:
        path, epochs = job.rsplit("=", 1)
        Path(path).with_name(f"{contender}.json").write_text(json.dumps(run(contender, Path(path), int(epochs))))
        gc.collect()
        if DEVICE.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()


if __name__ == "__main__":
    main(*sys.argv[1:])
