"""Strict decoders of what a receiver got. Each asserts what its backend requires, and the backend's default limits."""
from __future__ import annotations

import ast
import functools
import gzip
import json
import re
import subprocess
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from google.protobuf import descriptor_pb2, message_factory

from support.packages import conda_folder
from support.profiles import Frame, Profile, Sample, message_class
from support.receiver import Request

Value = TypeVar("Value")
OTLP_PACKAGE = ("opentelemetry-proto", "1.45.1")


def unique(pairs: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    listed = list(pairs)
    assert len(dict(listed)) == len(listed), f"a key is there twice: {listed}"
    return dict(listed)


def parse(kind: Any, data: bytes) -> Any:
    """A field of the wrong wire type is unknown too."""
    message = kind.FromString(data)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    assert message.ByteSize() == size, "it has fields that the schema lacks"
    return message


def pprof(data: bytes) -> Profile:
    assert parse(message_class(), data).string_table[0] == ""
    return Profile(data)


class DatadogUpload(NamedTuple):
    parts: dict[str, dict[str, str]]  # the headers of each, by file name, in order
    event: Any
    tags: dict[str, str]
    metrics: Any
    libraries: Any
    profile: Profile


def form_parts(request: Request) -> list[tuple[dict[str, str], bytes]]:
    kind = re.fullmatch(r"multipart/form-data; boundary=([\w-]{1,70})", request.headers["Content-Type"])
    assert kind
    before, *parts, after = (b"\r\n" + request.body).split(b"\r\n--" + kind[1].encode())
    assert (before, after) == (b"", b"--\r\n")
    assert all(part.startswith(b"\r\n") for part in parts)
    return [(unique(re.findall(r"\r\n([\w-]+): ([^\r\n]*)", head.decode())), content)
            for head, content in (part.split(b"\r\n\r\n", 1) for part in parts)]


def unzstd(data: bytes) -> bytes:
    return subprocess.run(["zstd", "-dc", "--format=zstd"], input=data, stdout=subprocess.PIPE, check=True).stdout


def datadog(request: Request) -> DatadogUpload:
    assert request.path == ("/api/v2/profile" if request.headers["DD-API-KEY"] else "/profiling/v1/input")
    assert request.headers["DD-EVP-ORIGIN"] and request.headers["DD-EVP-ORIGIN-VERSION"]
    (event_headers, event_text), *attachments = form_parts(request)
    assert event_headers == {"Content-Disposition": 'form-data; name="event"; filename="event.json"',
                             "Content-Type": "application/json"}
    event = json.loads(event_text.decode(), object_pairs_hook=unique)
    assert (event["version"], event["family"]) == ("4", "ruby")
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z", event[end]) for end in ("start", "end"))
    assert event["start"] < event["end"]

    parts, files = {"event.json": event_headers}, {}
    for name, (headers, content) in zip(event["attachments"], attachments, strict=True):
        assert headers["Content-Disposition"] == f'form-data; name="{name}"; filename="{name}"'
        assert content.startswith(b"\x28\xb5\x2f\xfd")
        parts[name], files[name] = headers, unzstd(content)
    libraries = json.loads(files["code-provenance.json"])["v1"]
    for library in libraries:
        assert set(library) == {"kind", "name", "version", "paths"}
        assert library["kind"] in ("library", "standard library") and library["paths"]

    tags: dict[str, str] = {}
    for tag in event["tags_profiler"].split(","):
        assert re.fullmatch(r"[^:]+:.*[^:]", tag)
        tags.setdefault(*tag.split(":", 1))  # the gem sends runtime_platform twice
    metrics = json.loads(files["metrics.json"])
    return DatadogUpload(parts, event, tags, metrics, libraries, pprof(files["profile.pprof"]))


class PyroscopeUpload(NamedTuple):
    labels: dict[str, str]
    id: uuid.UUID
    profile: Profile

    @property
    def type_ids(self) -> dict[str, str]:
        """What a query calls each sample type."""
        text, period = self.profile.message.string_table, self.profile.message.period_type
        return {name: ":".join((self.labels["__name__"], name, unit, text[period.type], text[period.unit]))
                for name, unit in self.profile.units.items()}


def body_of(request: Request) -> bytes:
    assert request.headers["Content-Encoding"] in (None, "gzip")
    return gzip.decompress(request.body) if request.headers["Content-Encoding"] else request.body


def pyroscope(request: Request) -> list[PyroscopeUpload]:
    assert (request.path, request.headers["Content-Type"]) == ("/push.v1.PusherService/Push", "application/proto")
    return pushed_series(body_of(request))


def pushed_series(body: bytes) -> list[PyroscopeUpload]:
    push = parse(message_class(Path(__file__).with_name("pyroscope.proto"), "pyroscope.Push"), body)
    assert push.series
    return [one_series(series) for series in push.series]


def one_series(series: Any) -> PyroscopeUpload:
    [upload] = series.uploads
    labels = unique((label.name, label.value) for label in series.labels)
    assert labels["__name__"] and labels["service_name"]
    plain = gzip.decompress(upload.pprof) if upload.pprof.startswith(b"\x1f\x8b") else upload.pprof
    profile = pprof(plain)
    assert len(plain) < 2 * 2**20 and len(profile.samples) <= 16000
    assert profile.units and not any("-" in name for name in profile.units)
    assert profile.message.time_nanos > 0 and profile.message.HasField("period_type")
    for sample in profile.samples:
        assert len(sample.stack) <= 1000
        merged = unique([*labels.items(), *sample.labels.items()])
        assert len(merged) <= 30
        for name, value in merged.items():
            assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.]{0,1023}", name)
            assert isinstance(value, str) and 0 < len(value.encode()) <= 2048
    return PyroscopeUpload(labels, uuid.UUID(upload.id), profile)


@functools.cache
def otlp_class(name: str) -> Any:
    """The package's modules need a newer protobuf than Debian's, so only the descriptors in them are read."""
    files = []
    for part in ("common", "resource", "profiles", "profiles_service"):
        [module] = conda_folder(*OTLP_PACKAGE).glob(f"**/{part}_pb2.py")
        files += [descriptor_pb2.FileDescriptorProto.FromString(ast.literal_eval(node.args[0]))
                  for node in ast.walk(ast.parse(module.read_text()))
                  if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "AddSerializedFile"]
    return message_factory.GetMessages(files)[f"{files[-1].package}.{name}"]


def otlp_partial_success(rejected: int, message: str) -> bytes:
    return bytes(otlp_class("ExportProfilesServiceResponse")(
        partial_success={"rejected_profiles": rejected, "error_message": message}).SerializeToString())


def otlp_status(message: str) -> bytes:
    """A google.rpc.Status with the code INTERNAL, and a message of under 128 bytes."""
    return b"\x08\x0d\x12" + bytes([len(message)]) + message.encode()


class OtlpProfile(NamedTuple):
    unit: str
    id: bytes
    start_ns: int
    attributes: dict[str, Any]
    samples: list[Sample]  # a timestamp is the label "time"


class OtlpUpload(NamedTuple):
    resource: dict[str, Any]
    scope: str
    profiles: dict[str, OtlpProfile]  # by sample type


def any_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    return [any_value(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


class Dictionary:
    """Follows indices, and notes which were followed."""

    def __init__(self, message: Any) -> None:
        self.tables = {field.name.removesuffix("_table"): getattr(message, field.name)
                       for field in message.DESCRIPTOR.fields}
        self.used = {name: {0} for name in self.tables}
        for name, table in self.tables.items():
            entries = [entry.encode() if name == "string" else entry.SerializeToString() for entry in table]
            assert len(set(entries)) == len(entries), f"a {name} is there twice"
            assert (table[0].trace_id, table[0].span_id) == (bytes(16), bytes(8)) if name == "link" else not entries[0]

    def get(self, table: str, index: int) -> Any:
        assert index >= 0
        self.used[table].add(index)
        return self.tables[table][index]

    def attributes(self, indices: Iterable[int]) -> dict[str, Any]:
        entries = [self.get("attribute", index) for index in indices]
        return unique((self.get("string", entry.key_strindex), any_value(entry.value)) for entry in entries)

    def frame(self, index: int) -> Frame:
        location = self.get("location", index)
        [line] = location.lines
        assert self.attributes(location.attribute_indices)["profile.frame.type"] in (
            ("native", "kernel") if location.mapping_index else ("ruby", "kernel"))
        if location.mapping_index:
            mapping = self.get("mapping", location.mapping_index)
            assert mapping.memory_start <= location.address < mapping.memory_limit
            assert self.get("string", mapping.filename_strindex)
            assert set(self.attributes(mapping.attribute_indices)) <= {"process.executable.build_id.gnu"}
        function = self.get("function", line.function_index)
        assert function.name_strindex or function.filename_strindex
        return Frame(self.get("string", function.name_strindex), self.get("string", function.filename_strindex),
                     line.line)

    def profile(self, message: Any) -> tuple[str, OtlpProfile]:
        name, unit, _, _ = (self.get("string", index) for kind in (message.sample_type, message.period_type)
                            for index in (kind.type_strindex, kind.unit_strindex))
        assert name and unit and len(message.profile_id) == 16 and any(message.profile_id)
        assert message.period > 0, "Pyroscope would find no name for it"
        samples = []
        for sample in message.samples:
            [value] = sample.values
            labels = self.attributes(sample.attribute_indices)
            self.get("link", sample.link_index)
            assert sample.timestamps_unix_nano or name != "samples", "Elasticsearch would store nothing"
            if sample.timestamps_unix_nano:
                [labels["time"]] = sample.timestamps_unix_nano
                assert 0 <= labels["time"] - message.time_unix_nano < message.duration_nano
            stack = tuple(map(self.frame, self.get("stack", sample.stack_index).location_indices))
            samples.append(Sample(stack, {name: value}, labels))
        return name, OtlpProfile(unit, message.profile_id, message.time_unix_nano,
                                 self.attributes(message.attribute_indices), samples)


def otlp(request: Request) -> OtlpUpload:
    assert (request.path, request.headers["Content-Type"]) == ("/v1development/profiles", "application/x-protobuf")
    message = parse(otlp_class("ExportProfilesServiceRequest"), body_of(request))
    assert message.ByteSize() <= 4 * 2**20
    [resource] = message.resource_profiles
    [scope] = resource.scope_profiles
    dictionary = Dictionary(message.dictionary)
    profiles = unique(map(dictionary.profile, scope.profiles))
    for name, table in dictionary.tables.items():
        assert len(dictionary.used[name]) == len(table), f"nothing refers to some {name}"
    return OtlpUpload(unique((pair.key, any_value(pair.value)) for pair in resource.resource.attributes),
                      scope.scope.name, profiles)
