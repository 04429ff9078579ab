"""Protobuf by hand, for the files that onnx cannot write."""

from google.protobuf.message import Message


def varint(number):
    number %= 2**64
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def field(number, value):
    """An integer, bytes or a message."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, Message):
        value = value.SerializeToString()
    return varint(number << 3 | 2) + varint(len(value)) + value


def group(number, contents, depth=1):
    return varint(number << 3 | 3) * depth + contents + varint(number << 3 | 4) * depth


def model_of(graph):
    """The bytes of a model at opset 21, from those of its graph."""
    return field(1, 10) + field(7, graph) + field(8, field(2, 21))


def rewrite(message, arrange):
    """Encodes a message with each of its fields on its own.

    At every level, arrange gets a list of (descriptor, list of encoded occurrences), and gives the
    message's bytes.
    """
    fields = []
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            items = [value] if isinstance(value, Message) else value
            parts = [field(descriptor.number, rewrite(item, arrange)) for item in items]
        else:
            parts = [type(message)(**{descriptor.name: value}).SerializeToString()]
        fields.append((descriptor, parts))
    return arrange(fields)
