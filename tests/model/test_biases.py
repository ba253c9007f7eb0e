"""HBA and TRE against slow loops written straight from the paper's equations."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bitrec.model.nets.bitrec import BITRec
from bitrec.model.nets.config import SASREC, Config
from bitrec.model.nets.hba import HBABias
from bitrec.model.nets.tre import EPSILON, TREBias
from bitrec.model.runtime.events import HOUR, SECOND
from bitrec.model.runtime.past import ITEM, padded

DIM, HIGH = 8, [False, True, True]
START = 1_700_000_000 * SECOND
CONFIG = Config(dim=DIM, max_len=8, pair_dim=4)
# (item, behaviour, category, gap in seconds); negative items are unknown, and category 0 is none
EVENT = st.tuples(
    st.integers(-2, 3), st.integers(0, 2), st.integers(0, 2), st.sampled_from([0, 1, 600, 10**6])
)
HISTORY = st.lists(EVENT, min_size=1, max_size=8)


def shaken(module):
    """Random weights everywhere, since some start at zero or one and would hide a mistake."""
    torch.manual_seed(0)
    for weights in module.parameters():
        torch.nn.init.normal_(weights, std=0.4)
    return module.eval()


def as_events(history):
    events = np.array(history, np.int64)
    events[:, 3] = START + events[:, 3].cumsum() * SECOND
    return events


def bias_inputs(history):
    embeddings = torch.randn(3, len(history), DIM, generator=torch.Generator().manual_seed(1))
    high = torch.tensor([float(HIGH[event[1]]) for event in history])
    return *embeddings, high, torch.ones(len(history), len(history)).tril()


def slow_hba(hba, h, behavior, item, high):
    w_q, w_k, w_v = hba.qkv.weight.chunk(3)
    out = torch.zeros(len(h), len(h))
    for i in range(len(h)):
        channels = []
        for intensity in (0, 1):  # equations 4 and 5
            js = [j for j in range(i + 1) if high[j] == intensity]
            scores = torch.tensor([(w_q @ h[i]) @ (w_k @ h[j]) / math.sqrt(DIM) for j in js])
            terms = (a * (w_v @ h[j]) for a, j in zip(scores.softmax(0), js, strict=True))
            channels.append(sum(terms, torch.zeros(DIM)))
        own, cross = channels[::-1] if high[i] else channels  # 6
        gate = torch.sigmoid(hba.gate(torch.cat([own, cross])))  # 7
        fused = gate * own + (1 - gate) * cross  # 8
        of_h, of_fused = hba.of_i.weight.chunk(2, 1)
        first_layer = torch.cat([of_h, hba.of_j.weight, of_fused], 1)
        for j in range(i + 1):  # 9
            joined = torch.cat([h[i], behavior[j], item[j], fused])
            out[i, j] = hba.out(torch.relu(first_layer @ joined + hba.of_i.bias))
    return out


def slow_tre(tre, item, behavior, category, events, high):
    items, behaviors, categories, times = events.T.tolist()

    def same_category(i, j):
        return categories[i] == categories[j] != 0

    def context(j):  # 10
        so_far = range(j + 1)
        counts = (
            j + 1,
            sum(items[n] == items[j] for n in so_far),
            sum(same_category(n, j) for n in so_far),
        )
        statistics = torch.tensor([*map(math.log1p, counts), high[: j + 1].mean()])
        return torch.cat([behavior[j], category[j], statistics])

    w_q, w_k = tre.context.weight.chunk(2)
    out = torch.zeros(len(items), len(items))
    for i in range(len(items)):
        for j in range(i + 1):
            s_qk = (w_q @ context(i)) @ (w_k @ context(j))  # 11
            cosine = torch.cosine_similarity(item[i], item[j], 0)
            r_item = [items[i] == items[j], same_category(i, j), cosine]  # 12
            hours = (times[i] - times[j]) / HOUR
            r_time = [1 / (1 + math.exp(-hours / 24)), math.log(1 + hours), 1 / (1 + hours)]  # 13
            r = torch.tensor([*r_item, tre.transition[behaviors[i], behaviors[j]], *r_time])
            s_rel = tre.out(torch.relu(tre.hidden(r)))  # 14
            tau = math.sqrt(CONFIG.pair_dim)
            w = torch.sigmoid(tre.alpha_qk / tau * s_qk + tre.alpha_rel * s_rel)  # 15
            out[i, j] = torch.log(w + EPSILON)  # 16
    return out


@settings(max_examples=40)
@given(HISTORY)
@torch.no_grad()
def test_hba_follows_its_equations(history):
    hba, inputs = shaken(HBABias(CONFIG)), bias_inputs(history)
    fast = hba(*(tensor[None] for tensor in inputs))[0]
    torch.testing.assert_close(fast, slow_hba(hba, *inputs[:4]), atol=1e-4, rtol=1e-4)


@settings(max_examples=40)
@given(HISTORY)
@torch.no_grad()
def test_tre_follows_its_equations(history):
    tre, events = shaken(TREBias(CONFIG, len(HIGH))), torch.from_numpy(as_events(history))
    *embeddings, high, visible = bias_inputs(history)
    fast = tre(*(tensor[None] for tensor in (*embeddings, events, high, visible)))[0]
    torch.testing.assert_close(fast, slow_tre(tre, *embeddings, events, high), atol=1e-4, rtol=1e-4)


def batch_of(histories):
    lengths = np.array([len(history) for history in histories])
    flat = np.concatenate([as_events(history) for history in histories])
    events = torch.from_numpy(padded(flat, lengths.cumsum(), lengths, lengths.max()))
    table = torch.randn(4, DIM, generator=torch.Generator().manual_seed(2))
    return table[events[..., ITEM].clamp(min=0)], events


SWITCHES = [
    "hba",
    "intensity_split",
    "tre",
    "tre_context",
    "tre_item",
    "tre_transition",
    "tre_time",
]
VARIANTS = [{}, SASREC, *({switch: False} for switch in SWITCHES)]


def network(switches):
    return shaken(BITRec(Config(dim=DIM, max_len=8, pair_dim=4, **switches), HIGH, categories=2))


@pytest.mark.parametrize("switches", VARIANTS, ids=str)
@settings(max_examples=10)
@given(HISTORY)
@torch.no_grad()
def test_no_position_sees_a_later_event(switches, history):
    net = network(switches)
    states = net.states(*batch_of([history]))[0]
    for length in range(1, len(history) + 1):
        alone = net.states(*batch_of([history[:length]]))[0, -1]
        torch.testing.assert_close(states[length - 1], alone, atol=1e-4, rtol=1e-4)


def test_odd_histories_are_finite_and_the_same_alone_as_in_a_batch():
    clicks, purchases = [(1, 0, 1, 5)] * 3, [(2, 2, 0, 0)] * 4
    histories = [clicks, purchases, [(-1, 0, 0, 0)], [(n % 4, n % 3, 1, 60) for n in range(8)]]
    net = network({})
    queries, chances = net(*batch_of(histories), torch.full((4,), -1))
    for n, history in enumerate(histories):
        alone, _ = net(*batch_of([history]), torch.tensor([-1]))
        torch.testing.assert_close(queries[n], alone[0], atol=1e-4, rtol=1e-4)
    (queries.sum() + chances[:, 0].sum()).backward()
    gradients = [weights.grad for weights in net.parameters() if weights.grad is not None]
    assert queries.isfinite().all()
    assert len(gradients) > 40
    assert all(gradient.isfinite().all() for gradient in gradients)


@torch.no_grad()
def test_a_gap_of_one_second_is_not_lost_to_rounding():
    tre = shaken(TREBias(CONFIG, len(HIGH)))

    def bias(gap):
        history = [(1, 0, 1, 0), (2, 0, 1, gap)]
        *embeddings, high, visible = bias_inputs(history)
        events = torch.from_numpy(as_events(history))
        return tre(*(tensor[None] for tensor in (*embeddings, events, high, visible)))[0, 1, 0]

    assert bias(0) != bias(1) != bias(2)


@torch.no_grad()
def test_sasrec_is_blind_to_behaviours_and_times():
    net, aims = network(SASREC), torch.tensor([-1])
    first, _ = net(*batch_of([[(1, 0, 1, 0), (2, 0, 1, 5)]]), aims)
    second, _ = net(*batch_of([[(1, 2, 1, 0), (2, 1, 1, 10**6)]]), aims)
    assert torch.equal(first, second)
