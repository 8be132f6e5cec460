"""Check the CUDA path against the plain one on a run's first batch: the kernels, and then their replay as a graph."""

import copy

import torch
from torch import Tensor

from slgan_mt import report
from slgan_mt.config import TrainConfig
from slgan_mt.data.batch import Batch
from slgan_mt.data.units import Ints
from slgan_mt.errors import InputError
from slgan_mt.model.hardware import choose_dtype, runs_kernels, to_device
from slgan_mt.model.slgan import Slgan
from slgan_mt.model.verification import Outcomes, first_difference, verify_kernels
from slgan_mt.training.graphs import Replayed
from slgan_mt.training.optimizer import BETAS, EPSILON, choose_update


def check_fast_path(
    model: Slgan, batch: Batch[Ints], settings: TrainConfig, device: torch.device, graphs: bool
) -> bool:
    """Returns whether graphs, if they are wanted, can be used."""
    dtype = choose_dtype(settings.precision, device)
    twin = copy.deepcopy(model).to(device, dtype)
    for judge in twin.judges:
        judge.gan.alpha = 0.0  # type: ignore[union-attr]
    parameters, adam_state = dict(twin.named_parameters()), torch.rand(4, 4096, device=device)

    def differentiate(placed: Batch[Tensor]) -> Outcomes:
        loss, _ = twin(placed)
        scale = torch.full_like(loss, 1024)  # or fp16 gradients would vanish
        gradients = torch.autograd.grad(loss, list(parameters.values()), scale, materialize_grads=True)
        named = {f"gradient of {name}": gradient for name, gradient in zip(parameters, gradients, strict=True)}
        return {"loss": scale * loss.detach()} | named

    def whole_step() -> Outcomes:
        placed, state, update = to_device(batch, device), adam_state.clone(), choose_update(device)
        update(*state, state.new_full((), 2), step=2, lr=1.0, weight_decay=0.5, betas=BETAS, eps=EPSILON)
        twin.train()
        # The two paths draw dropout differently, so with it they need only both be finite.
        finite = torch.stack([each.isfinite().all() for each in differentiate(placed).values()]).all()
        twin.eval()
        return {**differentiate(placed), "update": state[0] - adam_state[0], "step with dropout": finite.float()}

    expected = verify_kernels(whole_step, device, dtype)
    if not (graphs and runs_kernels(device)):
        return False
    try:
        replayed = Replayed(differentiate, device)(batch)
    except RuntimeError as error:  # a recording that fails leaves the process unfit to go on
        raise InputError(f"The step cannot be recorded as a CUDA graph. Set train.cuda_graphs=false. {error}") from None
    if fault := first_difference(replayed, {name: expected[name] for name in replayed}, dtype):
        report.warn([f"Training without CUDA graphs, which is slower. A replay is wrong: {fault}."])
    return not fault
