"""Writes golden.json with Confluent's serializers, which share no code with ours.

    pip install 'confluent-kafka[avro,protobuf,json]' grpcio-tools
    python golden.py > golden.json
"""
import json
import sys
import tempfile
from datetime import date, datetime, timezone
from decimal import Decimal

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

with tempfile.TemporaryDirectory() as made:
    protoc.main(["protoc", "-I.", "-I" + protoc.__file__.replace("protoc.py", "_proto"), "--python_out=" + made, "order.proto"])
    sys.path.append(made)
    import order_pb2


def registry():
    return SchemaRegistryClient.new_client({"url": "mock://"})


def record(serializer, value):
    return serializer(value, SerializationContext("orders", MessageField.VALUE)).hex()


at = datetime(2027, 1, 2, 3, 4, 5, 678000, timezone.utc)
order = order_pb2.Shop.Order(id=-9007199254740993, big_count=2**64 - 1, name='é"\n', maybe=0, state="SENT", ratios=[0.1, 2],
                             tags={"a": 1}, at=at, boxed={"value": 2**53 + 1}, blob=b"\0\xff", account=7)
print(json.dumps({
    "avro": record(AvroSerializer(registry(), open("order.avsc").read()), {
        "id": -9007199254740993, "name": 'é"\n', "paid": True, "weight": 0.1, "ratio": 1e300, "note": None, "state": "SENT",
        "at": at, "seen": at.replace(microsecond=678901), "day": date(1969, 12, 31),
        "price": Decimal("-12345678901234567890123.40"), "tax": Decimal("-0.005"), "blob": b"\0\xff", "tags": {"a": -1},
        "parts": [{"n": 1, "next": {"n": 2**40, "next": None}}, {"n": "x", "next": None}],
    }),
    "protobuf": record(ProtobufSerializer(order_pb2.Shop.Order, registry()), order),
    "protobuf-first": record(ProtobufSerializer(order_pb2.Other, registry()), order_pb2.Other(text="x")),
    "json-schema": record(JSONSerializer(open("order.schema.json").read(), registry()), {"id": 9007199254740993, "name": "x"}),
}, indent=1))
