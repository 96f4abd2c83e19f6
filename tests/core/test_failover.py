"""A replica that lacks the latest writes becomes the store, while the broker still has their messages."""

from tests.core.shop import hours


def test_a_slot_whose_claim_was_undone_runs_though_its_first_message_was_refused(shop, rt, clock, store):
    shop.hourly()
    for key in store.keys("*"):
        store.copy(key, key, destination_db=1)
    clock.advance("1h", workers=False)
    (job,) = clock.jobs()

    store.flushdb()
    store.swapdb(0, 1)
    clock._worker.run_one()  # Before any beat has claimed the slot again.
    clock.advance()

    assert shop.slots() == hours(1)
    assert [job.id in refusal.reason for refusal in clock.jobs(state="refused")] == [True]
