"""The pretend GPU catches a planted fault of each kind, and lets its sound neighbour pass."""

import pytest
import torch

from fuzzyext import ops

CPU = torch.arange(4.0)


def convolved(x):
    x = x[None, None].requires_grad_()
    torch.conv1d(x, x.detach()).backward()


@pytest.mark.parametrize(
    ("fault", "complaint", "sound"),
    [
        (lambda x: x + CPU, "one device", lambda x: x + CPU[1]),
        (lambda x: torch.cat([x, CPU]), "one device", lambda x: torch.cat([x, CPU.to(x)])),
        (lambda x: x * torch.ones(4), "one device", lambda x: x * x.new_ones(4)),
        (lambda x: CPU[x.long()], "one device", lambda x: x[CPU.long()]),
        (lambda x: torch.zeros(()).add_(x[0]), "one device", lambda x: CPU.clone().copy_(x)),
        (
            lambda x: ops.fcm_step(x[None], CPU[None], 2),
            "one device",
            lambda x: ops.fcm_step(x[None], x[None], 2),
        ),
        (lambda x: x[1:].numpy(), "to numpy", lambda x: x.cpu().numpy()),
        (
            lambda x: torch.rand(2, generator=torch.Generator(), device=x.device),
            "generator",
            lambda x: torch.rand(2, generator=torch.Generator()).to(x.device),
        ),
        (torch.special.ndtri, "at run time", lambda x: torch.special.ndtri(x.cpu())),
        (convolved, "deterministic flag", lambda x: convolved(x.cpu())),
    ],
)
def test_refuses_what_a_card_would(gpu, fault, complaint, sound):
    sound(CPU.cuda())
    with pytest.raises((RuntimeError, TypeError), match=complaint):
        fault(CPU.cuda())


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        lambda x: x.tolist(),
        lambda x: x.cpu(),
        lambda x: x[x > 1],
        lambda x: x[[0, 1]],
        lambda x: x.unique(),
        lambda x: CPU.to(x.device),
        lambda x: CPU.to(x.device, non_blocking=True),  # from memory that is not pinned
        lambda x: torch.tensor([1.0], device=x.device),
    ],
)
def test_counts_a_wait_and_refuses_it_in_a_capture(gpu, wait):
    x = torch.arange(4.0, device="cuda") + CPU.pin_memory().to("cuda", non_blocking=True)
    assert not gpu.waits
    wait(x)
    assert len(gpu.waits) == 1
    with pytest.raises(RuntimeError, match="capturing"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        wait(x)


def test_a_capture_runs_nothing_and_bakes_in_what_is_on_the_host(gpu):
    total, step, on_host = torch.zeros(1).cuda(), torch.ones(1).cuda(), torch.tensor(10.0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total += step * on_host
    assert total.item() == 0
    step += 1
    on_host += 1
    graph.replay()
    graph.replay()
    assert total.item() == 40


def test_follows_torchs_settings(gpu, request, monkeypatch):
    x = torch.tensor([[1 + 2**-12]]).cuda()
    assert x @ x > 1 and x.median(0).values > 1
    request.getfixturevalue("tf32")
    assert x @ x == 1
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    with pytest.raises(RuntimeError, match="deterministic"):
        x.median(0)
