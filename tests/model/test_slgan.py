import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from slgan_mt.config import GanConfig
from slgan_mt.model.discriminator import DiscriminatorHead
from slgan_mt.model.generator import HeadOutput
from slgan_mt.model.hardware import to_device

from tiny import EXACT, tiny_run, training_batch

CPU = torch.device("cpu")


def gradients(loss, module):
    return torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)


@pytest.mark.parametrize("fusion", ["aligned", "paper"])
@pytest.mark.parametrize("lambda_", [0.0, 0.3, 8.0])
def test_one_backward_pass_gives_equations_5_and_6(encoder, fusion, lambda_):
    _, model, spec, examples = tiny_run(
        encoder, *EXACT, "gan.layers=1", f"gan.fusion={fusion}", f"gan.lambda_={lambda_}", "tasks.pos.weight=2"
    )
    batch = to_device(training_batch(examples[:6], spec), CPU)
    features, d_features = model.generator.encoder(batch), model.discriminator.encoder(batch)
    crf = out = truth = 0
    for weight, head, d_head, task in zip(
        (1, 2, 1), model.generator.heads, model.discriminator.heads, batch.tasks, strict=True
    ):
        logits, _, losses, path = head(features, task)
        d_logits, wrong = (
            d_head(d_features[task.rows], d_head.streams(logits, task.mask_ids[1]), task.sentences),
            (path != task.mask_ids[1]).long(),
        )
        crf += weight * losses.sum() / len(path)
        out += weight * F.cross_entropy(d_logits[:, 0], wrong)
        truth += weight * F.cross_entropy(d_logits[:, 1], torch.zeros_like(wrong))

    loss, measures = model(batch)
    assert_close(torch.tensor([1.0, 2, 1]) @ measures[:, :3], torch.stack([crf, out, truth]))
    assert_close(gradients(loss, model.generator), gradients(crf + lambda_ * out, model.generator))
    for part in (model.discriminator.encoder, model.discriminator.heads):
        assert_close(gradients(loss, part), gradients(out + truth, part))
    assert gradients(out, model.generator.encoder)[0].abs().max() > 0


def test_on_the_shared_backbone_lambda_scales_all_that_reaches_the_generator(encoder):
    results = []
    for lambda_ in (0.0, 0.3, 1.0):
        _, model, spec, examples = tiny_run(encoder, *EXACT, "gan.layers=0", f"gan.lambda_={lambda_}")
        loss = model(to_device(training_batch(examples[:6], spec), CPU))[0]
        results.append([torch.cat([each.flatten() for each in gradients(loss, part)]) for part in model.children()])
    (crf_alone, d_gradient), (scaled, same_d_gradient), (whole, _) = results
    assert model.discriminator.encoder is None and (whole - crf_alone).norm() > 0.01
    assert_close(scaled, crf_alone + 0.3 * (whole - crf_alone))
    assert_close(d_gradient, same_d_gradient)


def test_a_batch_equals_its_sentences_alone(encoder):
    _, model, spec, examples = tiny_run(encoder, *EXACT)
    alone = [model(to_device(training_batch([example], spec), CPU))[1] for example in examples[:5]]
    units = torch.tensor([len(example.units.texts) for example in examples[:5]], dtype=torch.float)
    together = model(to_device(training_batch(examples[:5], spec), CPU))[1]
    assert_close(together[:, :3], torch.einsum("s,stm->tm", units / units.sum(), torch.stack(alone))[:, :3])
    assert_close(together[:, 3:], sum(alone)[:, 3:])


@pytest.mark.parametrize("crf", ["packed", "pytorch-crf"])
def test_every_parameter_gets_a_gradient_and_an_absent_task_gets_zero(encoder, crf):
    _, model, spec, examples = tiny_run(encoder, f"train.crf={crf}")
    for example in examples:
        del example.targets[1]
    model(to_device(training_batch(examples[:4], spec), CPU))[0].backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad.any() != name.startswith(("generator.heads.1.", "discriminator.heads.1.")), name


def test_without_the_gan_it_is_bert_crf(encoder):
    _, baseline, spec, examples = tiny_run(encoder, *EXACT, "gan.enabled=false")
    _, model, _, _ = tiny_run(encoder, *EXACT, "gan.lambda_=0")
    batch = to_device(training_batch(examples[:4], spec), CPU)
    assert_close(gradients(baseline(batch)[0], baseline), gradients(model(batch)[0], model.generator))


def test_the_gold_stream_is_equation_2():
    gold, logits = torch.zeros(20000, dtype=torch.long), torch.randn(20000, 4)
    plain = DiscriminatorHead(8, 4, GanConfig(fusion="paper", alpha=0, tau=0.5)).streams(logits, gold)
    assert_close(plain[:, 0], logits)
    assert_close(plain[0, 1], torch.tensor([2.0, 0, 0, 0]).softmax(0))
    # With α = 1 the largest entry is a draw from softmax(one-hot): the defining property of Gumbel noise.
    noisy = DiscriminatorHead(8, 4, GanConfig(fusion="paper", alpha=1)).streams(logits, gold)
    assert (noisy[:, 1].argmax(1) == 0).float().mean() == pytest.approx(torch.e / (torch.e + 3), abs=0.01)


@pytest.mark.parametrize("tags", [4, 176])
def test_aligned_streams_do_not_give_their_origin_away(tags):
    gold = torch.randint(tags, (9,))
    streams = DiscriminatorHead(8, tags, GanConfig(alpha=0)).streams(30.0 * F.one_hot(gold, tags), gold)
    assert_close(streams[:, 0], streams[:, 1])
    assert streams.square().mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("fusion", "sees_order"), [("paper", False), ("aligned", True)])
def test_only_aligned_fusion_can_tell_where_a_tag_stands(encoder, fusion, sees_order):
    _, model, spec, examples = tiny_run(encoder, *EXACT, f"gan.fusion={fusion}")
    batch = to_device(training_batch(examples[:1], spec), CPU)
    features, logits = model.generator.encoder(batch)[batch.tasks[0].rows], 3 * torch.randn(len(batch.tasks[0].rows), 4)
    d_head, task = model.discriminator.heads[0], batch.tasks[0]
    straight, reversed_ = (
        d_head(features, d_head.streams(each, task.mask_ids[1]), task.sentences) for each in (logits, logits.flip(0))
    )
    assert torch.allclose(straight, reversed_, atol=1e-5) != sees_order


def test_only_aligned_fusion_with_noise_is_shown_wrong_paths_and_must_call_them_wrong(encoder, monkeypatch):
    def second_paths(certainty, *settings):
        _, model, spec, examples = tiny_run(encoder, *settings)
        batch = to_device(training_batch(examples[:60], spec), CPU)
        tags, task = spec.tasks["pos"], batch.tasks[1]
        logits = certainty * F.one_hot(task.mask_ids[1], len(tags))
        path = model._second_path(1, task, HeadOutput(logits, model.generator.heads[1].transitions(), None, None))
        assert tags.legal()[path[:-1], path[1:]].all()
        return model, batch, path, (path != task.mask_ids[1]).float().mean().item()

    assert second_paths(9.0, "gan.fusion=paper")[-1] == second_paths(9.0, "gan.alpha=0")[-1] == 0
    model, batch, path, share = second_paths(9.0)
    assert 0.05 < share < 0.5 and second_paths(90.0)[-1] == pytest.approx(share, abs=0.02)

    # A discriminator that is sure that all is right pays for just the wrong tags.
    monkeypatch.setattr(model, "_second_path", lambda index, task, generated: path if index == 1 else task.mask_ids[1])
    for d_head in model.discriminator.heads:
        d_head.classifier[-1].weight.data.zero_()
        d_head.classifier[-1].bias.data = torch.tensor([50.0, 0])
    assert_close(model(batch)[1][:, 2], torch.tensor([0, 50 * share, 0]))
