import random

import pytest

from kovan_common.protocol import Claim, TaskAccepted, TaskOffer, TaskRejected
from kovan_runner.brokers.offers import OfferKind, Offers

JS, PYTHON = OfferKind("javascript"), OfferKind("python")


def kinds(messages):
    return [type(message) for message in messages]


def claim(offers, offer, task_id):
    return kinds(offers.receive_claim(Claim(offer.offer_id, task_id), now=0))


def test_a_slot_is_offered_again_when_its_task_ends():
    offers = Offers()
    (offer,) = offers.set_capacity({JS: 1})
    assert offer.valid_for == -1
    assert claim(offers, offer, "a") == [TaskAccepted]
    assert offers.receive_settings("a") == JS
    assert offers.receive_settings("a") is None
    assert kinds(offers.finish("a")) == [TaskOffer]
    assert offers.finish("a") == []


def test_a_late_claim_is_taken_only_if_a_slot_is_free():
    offers = Offers()
    (offer,) = offers.set_capacity({JS: 1})
    claim(offers, offer, "a")
    assert claim(offers, offer, "b") == [TaskRejected]
    offers.finish("a")
    assert claim(offers, offer, "c") == [TaskAccepted]


def test_a_cancel_before_the_settings_renews_the_offers_of_every_language():
    offers = Offers()
    first, *_ = offers.set_capacity({JS: 2, PYTHON: 1})
    claim(offers, first, "a")
    assert sorted(offer.task_type for offer in offers.receive_cancel("a")) == ["javascript", "javascript", "python"]


def test_a_cancel_after_the_settings_renews_one_offer():
    offers = Offers()
    first, *_ = offers.set_capacity({JS: 2, PYTHON: 1})
    claim(offers, first, "a")
    offers.receive_settings("a")
    assert kinds(offers.receive_cancel("a")) == [TaskOffer]
    assert offers.receive_cancel("a") == []


def test_a_slot_whose_settings_never_come_is_freed():
    offers = Offers()
    claim(offers, offers.set_capacity({JS: 1})[0], "a")
    assert offers.without_settings(accepted_before=0) == []
    assert offers.without_settings(accepted_before=1) == ["a"]
    assert kinds(offers.finish("a")) == [TaskOffer]
    assert offers.receive_settings("a") is None


def test_a_claim_cannot_move_an_offer_to_another_tenant():
    offers = Offers()
    (offer,) = offers.set_capacity({OfferKind("python", "acme"): 1})
    offers.receive_claim(Claim(offer.offer_id, "a", "globex"), now=0)
    assert offers.receive_settings("a") == OfferKind("python", "acme")


@pytest.mark.parametrize("seed", range(20))
def test_slots_are_never_overfilled_or_lost_in_any_order_of_events(seed):
    draw, offers = random.Random(seed), Offers()
    capacity = {JS: 3, PYTHON: 2}
    at_broker = offers.set_capacity(capacity)
    spent, taken = list(at_broker), {}
    for step in range(500):
        task_id, sent = f"t{draw.randrange(12)}", []
        match draw.randrange(5):
            case 0 | 1:
                offer = at_broker.pop(0) if at_broker and draw.random() < 0.8 else draw.choice(spent)
                sent = offers.receive_claim(Claim(offer.offer_id, task_id), now=step)
                if TaskAccepted in kinds(sent):
                    assert task_id not in taken
                    taken[task_id] = offer.task_type
            case 2:
                kind = offers.receive_settings(task_id)
                assert kind is None or kind.language == taken[task_id]
            case 3:
                sent = offers.receive_cancel(task_id)
                taken.pop(task_id, None)
            case 4:
                sent = offers.finish(task_id)
                taken.pop(task_id, None)
        at_broker += [message for message in sent if type(message) is TaskOffer]
        for kind, slots in capacity.items():
            used = list(taken.values()).count(kind.language)
            assert used <= slots <= used + sum(offer.task_type == kind.language for offer in at_broker)
