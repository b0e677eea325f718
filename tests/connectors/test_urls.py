import pytest

from connectors.urls import parse_kafka_url, parse_mqtt_url
from storage.config.sources import KafkaSource, MqttSource, Tls
from storage.errors import HeadraceError


@pytest.mark.parametrize(
    ("url", "source", "topic"),
    [
        ("mqtt://host/plant/#", MqttSource("host"), "plant/#"),
        (" MQTT://host:1884 ", MqttSource("host", 1884), "#"),
        ("mqtts://u:p@ss#%2F@[::1]/a/+/%23", MqttSource("::1", 8883, "u", "p@ss#/", Tls()), "a/+/#"),
        ("mqtt://h/$share/g/#?protocol=3.1.1", MqttSource("h", protocol="3.1.1"), "$share/g/#"),
        ("mqtts://h/#?ca=ca.pem&client_id=x", MqttSource("h", 8883, tls=Tls("ca.pem"), client_id="x"), "#"),
        ("kafka://a,b:9093/plant.+.#?group=g", KafkaSource("a:9092,b:9093", "g"), "plant/+/#"),
        (
            "kafka://a/v1.0/#?path_from=key&kafka_topic=b",
            KafkaSource("a:9092", path_from="key", kafka_topic="b"),
            "v1.0/#",
        ),
    ],
)
def test_urls(url, source, topic):
    assert (parse_kafka_url if "kafka" in url else parse_mqtt_url)(url) == (source, topic)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("u:secret@host/plant", "expected a URL like"),
        ("mqtt://u:secret/x@host/plant", "bad host or port"),
        ("mqtt://u:x?secret@host/plant", "unknown option"),
        ("mqtt://host:99999/a", "bad host or port"),
        ("mqtt://host/a#", "whole last level"),
        ("mqtt://host/a?protocol=4", "auto, 5 or 3.1.1"),
        ("kafka://host/a b", "cannot match a Kafka topic"),
        ("kafka://host/a?path_from=key", "kafka_topic"),
        ("kafka://host/a?reset=now", "earliest or latest"),
    ],
)
def test_bad_urls(url, words):
    with pytest.raises(HeadraceError, match=words) as raised:
        (parse_kafka_url if "kafka" in url else parse_mqtt_url)(url)
    assert "secret" not in str(raised.value)
