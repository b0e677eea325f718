from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.arrivals import Arrivals
from connectors.mqtt.cover import asked_for, cover
from connectors.mqtt.session import LastPayloads
from storage.errors import HeadraceError
from storage.topics import matches

TOPICS = ["/".join(levels) for count in range(1, 5) for levels in product("abc", repeat=count)]
FILTERS = st.builds(
    lambda levels, rest: "/".join(levels + ["#"] * rest) or "#",
    st.lists(st.sampled_from("ab+"), max_size=3),
    st.booleans(),
)


@given(st.dictionaries(FILTERS, st.integers(0, 2), max_size=5))
def test_each_wanted_topic_comes_once_at_its_qos_and_no_other_is_kept(filters):
    covering = cover(filters)
    kept = asked_for(filters, covering)
    for topic in TOPICS:
        wanted = [qos for name, qos in filters.items() if matches(name, topic)]
        copies = [qos for name, qos in covering.items() if matches(name, topic)]
        assert len(copies) <= 1
        assert bool(copies and (kept is None or kept[topic])) == bool(wanted)
        assert not wanted or min(max(wanted), 1) <= copies[0] <= 1


def test_filters_that_do_not_overlap_are_left_alone():
    filters = dict.fromkeys(["#", "$SYS/broker/uptime"], 1)
    assert cover(filters) == filters
    assert cover({"a/+": 1, "b/#": 0, "a": 2}) == {"a/+": 1, "b/#": 0, "a": 1}


def test_overlap_across_share_groups_is_refused():
    with pytest.raises(HeadraceError, match="share group"):
        cover({"$share/g/plant/#": 1, "plant/a": 1})


def test_last_payloads_survive_many_turns_of_their_ring(rig):
    last = LastPayloads(rig.journal, "broker")
    for number in range(150):
        arrivals = Arrivals()
        arrivals.add(f"topic/{number % 100}", b"%d" % number)
        rig.journal.append([], marks=last.marks(arrivals))
        last.stored()
    restarted = LastPayloads(rig.journal, "broker")
    known = [n for n in range(150) if restarted.is_last(Arrivals(), f"topic/{n % 100}", b"%d" % n)]
    assert known == list(range(50, 150))
