"""Which code the runner expects to belong on Node."""

from kovan_runner.runtimes import NodeCode

MB = 1 << 20


def test_time_spent_on_large_input_does_not_count_as_long():
    known = NodeCode()
    assert known.is_long(1, 100, 0.1)
    assert not known.is_long(1, 20 * MB, 0.1)
    assert not known.is_long(1, 100, 0.1, exchanged=20 * MB)


def test_code_that_ran_long_starts_on_node_only_with_input_as_large():
    known = NodeCode()
    known.note_long(1, MB, 0.1)
    assert [known.expects_long(1, size) for size in (1000, MB, 2 * MB)] == [False, True, True]
    assert not known.expects_long(2, MB)


def test_code_that_is_always_quick_on_node_is_tried_in_wasm_again():
    known = NodeCode()
    known.note_long(1, 10, 0.1)
    runs = 0
    while known.expects_long(1, 10) and runs < 1000:
        known.note_node_run(1, 0.002)
        runs += 1
    assert 1 < runs < 1000


def test_code_that_is_slow_on_node_too_gets_one_longer_try_in_wasm():
    known = NodeCode()
    known.note_long(1, 10, 0.04)
    known.note_node_run(1, 0.1)
    assert not known.expects_long(1, 10)
    assert not known.is_long(1, 10, 0.1)
    assert known.is_long(1, 10, 0.2)
    known.note_long(1, 10, 0.2)
    known.note_node_run(1, 0.19)
    assert known.expects_long(1, 10)


def test_a_need_is_kept_however_quick_the_code_is():
    known = NodeCode()
    known.note_need(1)
    for _ in range(1000):
        known.note_node_run(1, 0.001)
    assert known.needs_node(1)


def test_only_so_much_is_remembered_and_code_in_use_stays():
    known = NodeCode()
    for key in range(5000):
        known.note_need(key)
        assert known.needs_node(0)
    assert not known.needs_node(1)
