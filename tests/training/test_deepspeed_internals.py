"""These fail when a private part of DeepSpeed changes."""

import time
from inspect import getsource
from pathlib import Path
from threading import get_ident
from types import SimpleNamespace

import deepspeed
import pytest
import torch
from deepspeed.runtime.fp16.loss_scaler import DynamicLossScaler
from deepspeed.runtime.zero.stage_1_and_2 import DeepSpeedZeroOptimizer

from slgan_mt.config import load_ds_config
from slgan_mt.training.distributed.deepspeed_internals import reduce_beside_backward
from slgan_mt.training.distributed.engine import Engine
from slgan_mt.training.distributed.process_group import ProcessGroup

from tiny import FEW, tiny_run, training_batch


@pytest.mark.parametrize("stage", [2, 3])
def test_the_master_shard_is_what_the_model_computes_with(encoder, stage):
    config, model, spec, examples = tiny_run(encoder, *FEW, "train.cuda_graphs=false")
    engine = Engine(model, config.train, load_ds_config(Path(f"zero{stage}.json")), ProcessGroup(), torch.bfloat16)
    assert not deepspeed.ops.__compatible_ops__ and engine.state.master.dtype == torch.float32
    engine.state.master.data.fill_(torch.nan)
    engine.state.adopt({})
    assert engine.step([training_batch(examples[:2], spec)], 0, 1.0)[:, 0].isnan().all()
    engine.close()


def test_a_cpu_reduces_gradients_on_another_thread_and_waits_for_it():
    assert "self.process_gradients(" in getsource(DeepSpeedZeroOptimizer.create_gradient_handling_hooks)
    epilogue = getsource(DeepSpeedZeroOptimizer.overlapping_partition_gradients_reduce_epilogue)
    assert "self.independent_gradient_partition_epilogue()" in epilogue
    calls = []
    zero = SimpleNamespace(
        process_gradients=lambda number: (time.sleep(0.01), calls.append((number, get_ident()))),
        independent_gradient_partition_epilogue=lambda: calls.append(("end", get_ident())),
    )
    reduce_beside_backward(zero)
    zero.process_gradients(1), zero.process_gradients(2), zero.independent_gradient_partition_epilogue()
    assert [(name, thread == get_ident()) for name, thread in calls] == [(1, False), (2, False), ("end", True)]


def test_the_loss_scaler_keeps_its_state_under_these_names():
    names = {"cur_scale", "cur_iter", "last_overflow_iter", "cur_hysteresis", "raise_error_at_min_scale"}
    assert names <= vars(DynamicLossScaler(2**12, 1000, 1, 2, False)).keys()
