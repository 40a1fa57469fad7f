"""The tracers' own Ruby code, fetched into the cache on first use. Nothing is compiled, so any Ruby runs it."""
from __future__ import annotations

from pathlib import Path

from support.packages import installed
from support.rubies import CACHE

OTEL_SDK = ("opentelemetry-sdk:1.13.1", "opentelemetry-common:0.25.2", "opentelemetry-registry:0.6.3",
            "opentelemetry-semantic_conventions:1.44.0")
GEMS = {
    "datadog": ("datadog:2.47.0",),
    "otel": ("opentelemetry-api:1.11.1", *OTEL_SDK),
    "bridge": ("datadog:2.47.0", "opentelemetry-api:1.11.1", *OTEL_SDK),
    "old-otel": ("opentelemetry-api:1.4.0", *OTEL_SDK),  # which keeps its contexts in a fiber-local
}
# `gem fetch` would first read the index of all gems, which takes half a minute.
UNPACK = """
require 'fileutils'
require 'stringio'
require 'rubygems/package'
require 'rubygems/remote_fetcher'
gem = Gem::RemoteFetcher.fetcher.fetch_path(File.join(Gem.sources.to_a.first, 'gems', ARGV[0]))
Gem::Package.new(StringIO.new(gem)).extract_files(ARGV[1])
"""


def library_of(gem: str) -> Path:
    name, version = gem.split(":")
    folder = CACHE / "packages" / f"code-{name}-{version}"
    return installed(folder, ["/usr/bin/ruby", "-e", UNPACK, f"{name}-{version}.gem", folder]) / "lib"


def load_path(*tracers: str) -> str:
    """For RUBYLIB."""
    return ":".join(str(library_of(gem)) for tracer in tracers for gem in GEMS[tracer])
