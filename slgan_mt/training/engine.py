"""The DeepSpeed engine around the model: optimizer steps, whole weights and checkpoints, under any ZeRO stage."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import deepspeed
import torch
from deepspeed.utils import safe_get_full_fp32_param, set_z3_leaf_modules
from torch import Tensor

from slgan_mt.config import TrainConfig
from slgan_mt.data.batch import Batch
from slgan_mt.data.units import Ints
from slgan_mt.errors import InputError
from slgan_mt.model import hardware
from slgan_mt.model.encoder import Layer
from slgan_mt.model.generator import TagHead
from slgan_mt.model.slgan import Slgan
from slgan_mt.training.flat import FlatModel, aligned_size
from slgan_mt.training.optimizer import ShardAdamW, divide_model
from slgan_mt.training.ranks import Ranks


class Engine:
    def __init__(
        self, model: Slgan, settings: TrainConfig, ds_config: dict[str, Any], ranks: Ranks, graphs: bool
    ) -> None:
        self.model, self.device, self.stage = model, ranks.device, ds_config["zero_optimization"]["stage"]
        self.dtype = hardware.choose_dtype(settings.precision, ranks.device)
        parts = divide_model(model, settings)
        self._members = [parameter for part in parts for parameter in part.parameters]
        self._flat = FlatModel(model, self._members, settings.accumulation > 1) if self.stage < 3 else None
        self.optimizer = ShardAdamW([self._flat.weights] if self._flat else self._members, parts, settings.clip, ranks)
        if self._flat is None:  # these read their children's parameters without calling them
            set_z3_leaf_modules(model, [Layer, TagHead])

        logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
        deepspeed.ops.__compatible_ops__.clear()  # or a CPU run compiles C++ for half a minute, and needs a compiler
        try:
            self._engine = deepspeed.initialize(
                model=self._flat or model, optimizer=self.optimizer, config=_completed(ds_config, settings, self.dtype)
            )[0]
        except ValueError as error:
            raise InputError(f"DeepSpeed refuses its settings: {error}") from None

        if self._flat:
            self._flat.bind(graphs)
            shard = self._engine.optimizer.partition_size[0]
            self.optimizer.place([sum(map(aligned_size, part.parameters)) for part in parts], ranks.rank * shard)
        else:
            self.optimizer.place([sum(each.partition_numel() for each in part.parameters) for part in parts])  # type: ignore[attr-defined]

    def rehearse(self, batch: Batch[Ints]) -> None:
        """Record this batch's graph without training on it."""
        assert self._flat
        self._flat.differentiate(batch)

    def step(self, micro_batches: Sequence[Batch[Ints]], lr_factor: float) -> Tensor:
        """One update. Returns this rank's measurements, summed over its micro-batches."""
        self.optimizer.param_groups[0]["lr"] = lr_factor
        total = torch.zeros((), device=self.device)
        for batch in micro_batches:
            if self._flat:
                loss, measures = self._engine(batch, self._engine.optimizer.loss_scale)
            else:
                loss, measures = self._engine(hardware.to_device(batch, self.device))
                loss = loss * self._engine.world_size
            total = total + measures.detach()
            self._engine.backward(loss, scale_wrt_gas=False)
            self._engine.step()
        return total

    def weights(self, module: torch.nn.Module) -> dict[str, Tensor]:
        """The whole fp32 state of one of the model's modules, valid until the next step. Every rank must ask."""
        if self._flat:
            (shard,) = self.optimizer.param_groups[0]["params"]
            flat = self.optimizer.ranks.concatenate(shard.detach())[: len(self._flat.weights)]
            whole = dict(zip(self._members, self._flat.views(flat), strict=True))
        else:
            whole = {member: safe_get_full_fp32_param(member) for member in module.parameters()}
        return {name: whole.get(tensor, tensor) for name, tensor in module.state_dict(keep_vars=True).items()}

    def save_checkpoint(self, folder: Path, tag: str) -> None:
        self._engine.save_checkpoint(str(folder), tag)

    def load_checkpoint(self, folder: Path, tag: str) -> None:
        if self._engine.load_checkpoint(str(folder), tag)[0] is None:
            raise InputError(f"The checkpoint {folder / tag} is incomplete. Set overwrite=true to start afresh.")


def _completed(ds_config: dict[str, Any], settings: TrainConfig, dtype: torch.dtype) -> dict[str, Any]:
    zero = dict(ds_config["zero_optimization"])
    if zero["stage"] == 3:
        zero["sub_group_size"] = 2**62  # the optimizer takes the whole shard at once
    elif "offload_optimizer" not in zero:
        zero["compute_grad_norm"] = False
    return ds_config | {
        "zero_optimization": zero,
        "train_micro_batch_size_per_gpu": 1,  # only counted; batches are shared out by tokens
        "gradient_accumulation_steps": settings.accumulation,
        # The losses are already divided by the global batch. Stage 3 can only average, which `step` undoes.
        "gradient_allreduce_op": "mean" if zero["stage"] == 3 else "sum",
        "gradient_clipping": 0.0,  # the optimizer clips, and skips a step whose gradient is not finite
        "bf16": {"enabled": dtype == torch.bfloat16, "check_grad_overflow": False},
        "fp16": {"enabled": dtype == torch.float16, "initial_scale_power": 12},
        "zero_allow_untested_optimizer": True,
        "zero_force_ds_cpu_optimizer": False,
        "timers": {"throughput": {"enabled": False}},  # they wait for the device
    }
