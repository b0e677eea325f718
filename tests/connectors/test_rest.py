import asyncio

import pytest

from connectors.journal import JournalFullError
from connectors.rest import NoSubscriptionError, RestIntake
from storage.config.sources import PUT, REST, RestSource
from storage.errors import HeadraceError, LimitError


def post(rig, *requests):
    async def send():
        intake = RestIntake(rig.config, rig.journal)
        answers = await asyncio.gather(*(intake.accept(*request) for request in requests), return_exceptions=True)
        await intake.close()
        return answers

    return asyncio.run(send())


def test_requests_that_wait_together_share_a_batch(rig):
    rig.subscribe(RestSource(), "plant/#")
    assert post(rig, *((REST, "plant/a", b"%d" % n) for n in range(50))) == [None] * 50
    (batch,) = rig.batches()
    assert batch.payloads == [b"%d" % n for n in range(50)]
    assert (batch.source, batch.mapping_version, len(batch.times)) == (REST, rig.config.read().mapping_version, 50)


def test_a_refused_request_holds_up_no_other(rig):
    rig.subscribe(RestSource(), "plant/#")
    rig.limit(message_bytes=10, topic_levels=3)
    answers = post(
        rig,
        (REST, "office/a", b"1"),
        (REST, "plant/a", b"x" * 11),
        (REST, "plant/a/b/c", b"1"),
        (REST, "plant/\udcff", b"1"),
        (REST, "plant/a", b"2"),
        (PUT, "mydb/pumps", b"3"),
    )
    assert [type(answer) for answer in answers[:4]] == [NoSubscriptionError, LimitError, LimitError, HeadraceError]
    assert "message_bytes = 10" in str(answers[1])
    assert "topic_levels = 3" in str(answers[2])
    assert [(batch.source, batch.payloads) for batch in rig.batches()] == [(REST, [b"2"]), (PUT, [b"3"])]


def test_a_full_journal_refuses_the_whole_group(rig):
    rig.limit(journal_bytes=1)
    assert post(rig, (PUT, "mydb/a", b"1")) == [None]
    assert [type(answer) for answer in post(rig, *[(PUT, "mydb/a", b"2")] * 2)] == [JournalFullError] * 2
    assert rig.messages() == [("mydb/a", b"1")]


def test_a_new_subscription_and_a_caller_that_left(rig):
    async def send():
        intake = RestIntake(rig.config, rig.journal)
        with pytest.raises(NoSubscriptionError):
            await intake.accept(REST, "plant/a", b"1")
        rig.subscribe(RestSource(), "plant/#")
        intake.accept(REST, "plant/a", b"2").cancel()
        await intake.accept(REST, "plant/a", b"3")

    asyncio.run(send())
    assert [payload for _, payload in rig.messages()] == [b"2", b"3"]


def test_the_default_topic_is_the_first_that_is_spelt_out(rig):
    intake = RestIntake(rig.config, rig.journal)
    rig.subscribe(RestSource(), "#")
    with pytest.raises(NoSubscriptionError):
        intake.first_topic()
    rig.subscribe(RestSource(), "#", "a/+/b", "plant/#", "pump")
    assert intake.first_topic() == "plant"
