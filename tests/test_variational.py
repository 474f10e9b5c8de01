import math

import pytest
import torch
from torch.testing import assert_close

from training.architecture import Architecture
from training.methods.variational import (
    DomainPriors,
    Posterior,
    VariationalAttention,
    cluster,
    divergence,
)
from training.network import CountingNetwork


@pytest.mark.parametrize(
    ("mean", "variance", "centre", "prior", "kl"),
    [
        ([1, 2], [3, 4], [1, 2], [3, 4], 0),
        ([1, 0], [1, 1], [0, 0], [1, 1], 0.5),
        ([0], [1], [0], [4], 0.3181),
    ],
)
def test_divergence(mean, variance, centre, prior, kl):
    mean, variance, centre, prior = torch.tensor([[mean], [variance], [centre], [prior]]).float()
    got = divergence(mean, variance.log(), centre, prior.log())
    assert got.item() == pytest.approx(kl, abs=1e-4)


def loss_at(z, centres, log_variance=0.0, training=False):
    """The loss of a posterior N(z, e^log_variance) that draws its mean, in domain 0."""
    centres, z = torch.tensor(centres).float(), torch.tensor(z).float()
    priors = DomainPriors(*centres.shape).train(training)
    priors.centres.data = centres
    priors.log_variance.data.fill_(log_variance)
    posterior = Posterior(z, torch.full_like(z, log_variance), z, gates=None)
    return priors(posterior, torch.zeros(len(z), dtype=torch.long)).detach()


def test_the_regulariser_is_cross_entropy_on_the_centres():
    assert loss_at([[1, 0]], [[[1, 0]], [[0, 1]]]) == pytest.approx(0.3133, abs=1e-4)
    assert loss_at([[1, 0]], 5 * [[[1, 0]]]) == pytest.approx(math.log(5))


def test_the_regulariser_squares_the_log_determinant():
    assert loss_at([[1, 0]], [[[1, 0]]], log_variance=-1.5) == pytest.approx(9)


def test_inva_with_one_centre_is_va_despite_its_dropout():
    arguments = 50 * [[0.5, 2]], [[[1, 0]], [[0, 1]]]
    wanted = 0.5 * (0.25 + 4) + math.log(1 + math.exp(1.5))
    assert_close(loss_at(*arguments, training=True), torch.full([50], wanted))


def test_inva_uses_the_most_similar_centre_unless_it_drops_out():
    torch.manual_seed(0)
    arguments = 2000 * [[3, 0]], [[[1, 0], [3, 0]]]
    assert loss_at(*arguments).max() == 0
    dropped = (loss_at(*arguments, training=True) > 0).float().mean()
    assert dropped == pytest.approx(0.2, abs=0.03)


def test_attention_is_drawn_in_training_and_fixed_in_evaluation():
    torch.manual_seed(0)
    network = CountingNetwork(Architecture(trunk="test_resnet", width=8, attention_size=4))
    torch.nn.init.normal_(network.attention.gates.weight)
    pixels = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    assert not network(pixels).equal(network(pixels))
    assert network.eval()(pixels).equal(network(pixels))


def test_new_attention_changes_nothing():
    assert VariationalAttention(8, 4)(torch.randn(2, 8, 3, 3)).gates.unique().tolist() == [1]


@pytest.mark.parametrize("scale", [1, 1e-4])
def test_relabelling_finds_groups_of_attention(scale):
    torch.manual_seed(0)
    groups = torch.arange(60) % 3
    labels = cluster(1 + scale * (torch.eye(3, 8)[groups] + 0.05 * torch.randn(60, 8)), 3, seed=0)
    assert sorted(labels[:3].tolist()) == [0, 1, 2]
    assert labels.equal(labels[:3][groups])


def test_relabelling_takes_fewer_distinct_images_than_clusters():
    assert cluster(torch.ones(5, 8), 3, seed=0).tolist() == 5 * [0]
    assert sorted(cluster(torch.eye(2, 8), 3, seed=0).tolist()) == [0, 1]
