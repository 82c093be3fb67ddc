import pytest
import torch

from export.training.batches import Batch
from export.training.devices import Process
from export.training.network import add_dense_head, build_network
from export.training.optimizers import Muon, build_optimizers, orthogonal
from export.training.recipe import Recipe
from export.training.trainer import Trainer
from tests.export.training import tiny_factory


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
@pytest.mark.parametrize("size", [1e-8, 1e6])
def test_a_step_keeps_its_directions_and_evens_out_their_sizes(precision, shape, size):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = (
        left.T @ orthogonal(left * torch.logspace(0, -1.5, 8) * size @ right, precision) @ right.T
    )
    torch.testing.assert_close(values, torch.eye(8), atol=0.35, rtol=0)
    assert not orthogonal(torch.zeros(shape), precision).any()


def test_muon_moves_a_kernel_as_torchs_own_moves_its_matrix():
    torch.manual_seed(0)
    kernel = torch.randn(8, 4, 3, 3).to(memory_format=torch.channels_last).requires_grad_()
    start = kernel.detach().flatten(1).clone()
    matrix = start.clone().requires_grad_()
    settings = {"momentum": 0.9, "weight_decay": 0.05}
    ours = Muon([{"params": [kernel], "lr": 0.1}], precision=torch.float32, **settings)
    theirs = torch.optim.Muon([matrix], lr=0.1, adjust_lr_fn="match_rms_adamw", **settings)
    for _ in range(5):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.03 * (matrix - start).norm()


@pytest.mark.parametrize(
    ("brought", "name", "kinds"),
    [
        (False, "muon", ["AdamW", "Muon"]),
        (False, "adamw", ["AdamW"]),
        (False, "sgd", ["SGD"]),
        (True, "muon", ["AdamW"]),
    ],
)
def test_each_weight_has_one_optimiser(brought, name, kinds):
    network = tiny_factory.build() if brought else build_network("mobilenetv3-small", 1, 2)
    add_dense_head(network)
    optimizers = build_optimizers(network, Recipe(optimizer=name), torch.float32)
    assert [type(each).__name__ for each in optimizers] == kinds
    moved = [id(p) for each in optimizers for group in each.param_groups for p in group["params"]]
    assert sorted(moved) == sorted(id(p) for p in network.parameters() if p.requires_grad)


@pytest.mark.parametrize("layer", ["backbone.outputs.0.0", "dense_head.classes"])
def test_an_overflow_in_one_optimisers_gradients_moves_no_weight(layer):
    network = build_network("mobilenetv3-small", 1, 1)
    add_dense_head(network)
    trainer = Trainer(network, Recipe(), Process(torch.device("cpu")), frozen=False)
    trainer.scaler = torch.amp.GradScaler("cpu")
    network.get_submodule(layer).weight.register_hook(lambda gradient: gradient * torch.nan)
    before = [parameter.clone() for parameter in network.parameters()]
    labels = torch.ones(2, 64, 64, dtype=torch.uint8)
    trainer.steps = 1  # on which the instance heads rest, so they need no targets
    trainer.step(Batch(torch.rand(2, 1, 64, 64), labels, [], 1, False), 1)
    assert all(map(torch.equal, before, network.parameters()))
