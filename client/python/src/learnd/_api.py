"""The messages and methods of learnd.v1, from the descriptors that the build stored."""

from importlib.resources import files
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any

# On the wire a packed list of fixed-size numbers is the same as bytes, which NumPy reads and
# writes whole, where protobuf would make an object of each number.
_AS_BYTES = {
    ("Numbers", "floats"),
    ("Numbers", "doubles"),
    ("SparseVectors", "indices"),
    ("SparseVectors", "values"),
}


def _load() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    stored = files("learnd").joinpath("api.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(stored).file:
        for message in file.message_type:
            for field in message.field:
                if (message.name, field.name) in _AS_BYTES:
                    field.type, field.label = field.TYPE_BYTES, field.LABEL_OPTIONAL
        pool.Add(file)
    return pool


SERVICE: Any = _load().FindServiceByName("learnd.v1.Learnd")


def request(method: str, **fields: object) -> Message:
    return message_class(SERVICE.methods_by_name[method].input_type)(**fields)


def message_class(descriptor: Any) -> Any:
    return message_factory.GetMessageClass(descriptor)
