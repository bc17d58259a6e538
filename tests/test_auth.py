import logging

import pytest

from kovan_common.auth import Guard, GuessLimit, Tokens, TooManyGuesses, weakness

TOKENS = Tokens([("right", "tenant")])


def exhausted(address="a"):
    limit = GuessLimit()
    assert [limit.failed(address, b"wrong", now=0) for _ in range(limit.ALLOWANCE)] == [0] * limit.ALLOWANCE
    return limit


def test_an_allowance_is_for_one_address_and_refills():
    limit = exhausted()
    assert limit.failed("a", b"wrong", now=0) == limit.REFILL_S
    assert limit.take_turn("b", b"new", now=0) == limit.failed("b", b"wrong", now=0) == 0
    assert [limit.failed("a", b"wrong", now=limit.REFILL_S) for _ in range(2)] == [0, limit.REFILL_S]


def test_past_the_allowance_attempts_take_turns_and_none_waits_for_ever():
    limit = exhausted()
    waits = [limit.take_turn("a", b"%d" % n, now=0) for n in range(1000)]
    assert waits[:3] == pytest.approx([limit.TURN_S, 2 * limit.TURN_S, 3 * limit.TURN_S])
    assert max(waits) == limit.LONGEST_WAIT_S


def test_a_proven_secret_does_not_wait_until_it_is_revoked():
    limit = exhausted()
    limit.passed("a", b"right")
    limit.passed("b", b"proven elsewhere")
    assert limit.take_turn("a", b"right", now=0) == 0
    assert limit.take_turn("a", b"proven elsewhere", now=0) > 0
    limit.failed("a", b"right", now=0)
    assert limit.take_turn("a", b"right", now=0) > 0


def test_the_tables_are_bounded():
    limit = GuessLimit()
    limit.TABLE_SIZE = 5
    for address in map(str, range(50)):
        limit.passed(address, b"right")
        for _ in range(limit.ALLOWANCE):
            limit.failed(address, b"wrong", now=0)
        limit.take_turn(address, b"wrong", now=0)
    assert [len(table) for table in vars(limit).values() if isinstance(table, dict)] == [5, 5, 5]


@pytest.mark.parametrize(
    ("guesser", "same", "other"),
    [("2001:db8::1", "2001:db8::f:2", "2001:db8:0:1::1"), ("::ffff:192.0.2.1", "192.0.2.1", "::ffff:192.0.2.2")],
)
async def test_a_guard_limits_a_network_passes_right_tokens_and_logs_once(guesser, same, other, caplog):
    guard = Guard("/door")
    with caplog.at_level(logging.WARNING, "kovan"):
        for _ in range(GuessLimit.ALLOWANCE):
            assert await guard.check(guesser, "wrong", TOKENS.holder) is None
        with pytest.raises(TooManyGuesses):
            await guard.check(same, "wrong", TOKENS.holder)
    assert await guard.check(same, "right", TOKENS.holder) == "tenant"
    assert await guard.check(other, "wrong", TOKENS.holder) is None
    assert [record.msg.event for record in caplog.records] == ["wrong_credentials"]


async def test_a_check_that_raises_counts_as_a_guess():
    guard = Guard("/door")
    for _ in range(GuessLimit.ALLOWANCE):
        with pytest.raises(ValueError):
            await guard.check("a", "wrong", int)
    with pytest.raises(TooManyGuesses):
        await guard.check("a", "wrong", int)


def test_short_and_monotonous_tokens_are_weak():
    assert all(weakness(token) for token in ("a", "0123456789abcde", "ab" * 20))
    assert weakness("9f86d081884c7d65") is None
