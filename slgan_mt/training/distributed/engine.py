"""The DeepSpeed engine around the model: optimizer steps, and its state as whole tensors, under any ZeRO stage."""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import deepspeed
import torch
from deepspeed.utils import set_z3_leaf_modules
from torch import Tensor
from torch.nn.functional import pad

from slgan_mt.config import TrainConfig
from slgan_mt.encoding.batch import Batch
from slgan_mt.encoding.ragged import Ints
from slgan_mt.errors import InputError
from slgan_mt.model import hardware
from slgan_mt.model.encoder import Layer
from slgan_mt.model.generator import TagHead
from slgan_mt.model.slgan import Slgan
from slgan_mt.storage.spec import Weights
from slgan_mt.training.distributed.cuda_graphs import CudaGraphStep, replayable
from slgan_mt.training.distributed.deepspeed_internals import (
    ZeroState,
    forgo_compiled_ops,
    partition_size,
    reduce_beside_backward,
)
from slgan_mt.training.distributed.flat import FlatModel, aligned_size
from slgan_mt.training.distributed.optimizer import ShardAdamW, divide_model
from slgan_mt.training.distributed.process_group import ProcessGroup


class Engine:
    def __init__(
        self, model: Slgan, settings: TrainConfig, ds_config: dict[str, Any], group: ProcessGroup, dtype: torch.dtype
    ) -> None:
        self.model, self.group, self.device = model, group, group.device
        stage, self.dtype = ds_config["zero_optimization"]["stage"], dtype
        self.layout = f"ZeRO stage {stage} on {group.world_size} rank(s) in {str(self.dtype).removeprefix('torch.')}"
        parts = divide_model(model, settings)
        members = [parameter for part in parts for parameter in part.parameters]
        names = {parameter: name for name, parameter in model.named_parameters()}
        self.shapes = {names[member]: member.shape for member in members}
        # Several ranks of stage 2 need each gradient as it comes, to reduce it and let it go during the backward pass.
        self._flat = FlatModel(model, members) if stage == 1 or (stage, group.world_size) == (2, 1) else None
        self._stage = stage
        self.optimizer = ShardAdamW([self._flat.weights] if self._flat else members, parts, settings.clip, group)
        if stage == 3:  # these read their children's parameters without calling them
            set_z3_leaf_modules(model, [Layer, TagHead])

        logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", "`torch.distributed", FutureWarning)  # for DeepSpeed to mend, not the user
        forgo_compiled_ops()
        try:
            self._engine, self._zero, *_ = deepspeed.initialize(
                model=self._flat or model, optimizer=self.optimizer, config=_completed(ds_config, self.dtype, group)
            )
        except (AssertionError, ValueError) as error:
            raise InputError(
                f"DeepSpeed refuses its settings. Correct the file given as --ds_config: {error}"
            ) from None

        self.state = ZeroState(self._zero, stage, group.rank)
        self._master = self.state.master
        if self._flat:
            self._flat.bind(graphs=replayable(model, settings, self.device))
        elif stage == 2 and self.device.type == "cpu":
            reduce_beside_backward(self._zero)
        size = aligned_size if self._flat else partition_size if stage == 3 else Tensor.numel
        self._sizes = list(map(size, members))
        skipped = group.rank * len(self._master) if stage < 3 else 0
        self.optimizer.place([sum(map(size, part.parameters)) for part in parts], skipped, self._master.device)

    @property
    def graphs(self) -> CudaGraphStep | None:
        """What replays the steps as CUDA graphs, for as long as it does."""
        return self._flat.step if self._flat and self._flat.step.enabled else None

    def step(self, micro_batches: Sequence[Batch[Ints]], step: int, lr_factor: float) -> Tensor:
        """One update. Returns this rank's measurements, summed over its micro-batches."""
        self.optimizer.prepare(step, lr_factor)
        if self._flat:
            loss, total = self._engine(micro_batches, self._zero.loss_scale)
            self._engine.backward(loss)
            self._engine.step()
            return total
        total = torch.zeros((), device=self.device)
        for batch in micro_batches:
            self._engine.set_gradient_accumulation_boundary(batch is micro_batches[-1])
            loss, measures = self._engine(hardware.to_device(batch, self.device))
            total = total + measures.detach()
            self._engine.backward(loss * self.group.world_size if self._stage == 3 else loss)
            self._engine.step()
        return total

    def weights(self, prefix: str = "") -> Weights:
        """The whole fp32 state of one of the model's modules, valid until the next step. Every rank must ask."""
        whole = self.model.state_dict() | self.gather(self._master)
        return {name.removeprefix(prefix): tensor for name, tensor in whole.items() if name.startswith(prefix)}

    def shards(self) -> dict[str, Tensor]:
        """This rank's share of the weights and of AdamW's two moments."""
        return {"weights": self._master} | self.optimizer.moments(self._master)

    def gather(self, shard: Tensor) -> Weights:
        blocks = self._blocks(self.group.stack(shard.detach()))
        return {
            name: block.contiguous().flatten()[: shape.numel()].view(shape)
            for (name, shape), block in zip(self.shapes.items(), blocks, strict=True)
        }

    @torch.no_grad()
    def restore(self, read: Callable[[str], Weights], loss_scaler: dict[str, float]) -> None:
        """Before the first step, take up what `gather` gave for each of `shards`, on these ranks or on others."""
        for kind, shard in self.shards().items():
            whole, stacked = read(kind), torch.zeros(self.group.world_size, len(shard))
            for name, block in zip(self.shapes, self._blocks(stacked), strict=True):
                block.copy_(pad(whole[name].flatten(), (0, block.numel() - whole[name].numel())).view_as(block))
            shard.copy_(stacked[self.group.rank])
        self.state.adopt(loss_scaler)

    def close(self) -> None:
        """DeepSpeed's hooks would keep the model and the optimizer for as long as the process lives."""
        self._engine.destroy()

    def _blocks(self, stacked: Tensor) -> Sequence[Tensor]:
        """Where each parameter lies, with its padding, in all ranks' shards [ranks, shard]."""
        if self._stage < 3:
            return stacked.flatten()[: sum(self._sizes)].split(self._sizes)
        return stacked.split(self._sizes, dim=1)


def _completed(ds_config: dict[str, Any], dtype: torch.dtype, group: ProcessGroup) -> dict[str, Any]:
    # Either would move the parameters from where `_blocks` looks for them.
    zero = ds_config["zero_optimization"] | {"parameter_alignment": False, "round_robin_gradients": False}
    if group.world_size == 1:  # there is nothing to overlap, and DeepSpeed would wait for the device at every step
        zero |= {"overlap_comm": False} | ({"contiguous_gradients": False} if "offload_optimizer" not in zero else {})
    if zero["stage"] == 3:
        zero["sub_group_size"] = 2**62  # the optimizer takes the whole shard at once
    elif "offload_optimizer" not in zero:
        zero["compute_grad_norm"] = False
    return ds_config | {
        "zero_optimization": zero,
        "train_micro_batch_size_per_gpu": 1,  # only counted; batches are shared out by tokens
        # The losses are already divided by the global batch. Stage 3 can only average, which `step` undoes.
        "gradient_allreduce_op": "mean" if zero["stage"] == 3 else "sum",
        "gradient_clipping": 0.0,  # the optimizer clips, and skips a step whose gradient is not finite
        "bf16": {"enabled": dtype == torch.bfloat16, "check_grad_overflow": False},
        "fp16": {"enabled": dtype == torch.float16, "initial_scale_power": 12},
        "zero_allow_untested_optimizer": True,
        "zero_force_ds_cpu_optimizer": False,
        "timers": {"throughput": {"enabled": False}},  # they wait for the device
    }
