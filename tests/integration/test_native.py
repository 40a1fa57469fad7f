"""--native: C and kernel frames, each above the Ruby frame that led to it, or else a marked gap."""
import contextlib
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from builds import ruby_config
from estimates import assert_at_least, assert_at_most
from lab import WORKLOADS, wait_for
from oracle import whole_samples
from stage import Puppet, Recording
from support import backends, rubies
from support.profiles import Profile
from support.receiver import Receiver
from variants import with_slow

pytest_plugins = ["fleet"]

NATIVE = ("--native", "--overhead-target", "off", "--rate", "1999")
GAP = "Unknown Native Frames"
KERNEL = "[kernel]"
PROBE = "native_probe.so"
NESTED = ("Probe.outer", "probe_outer", "yield_once", "block in Object#nested",
          "Probe.inner", "probe_inner", "block (2 levels) in Object#nested",
          "Probe.outer", "probe_outer", "yield_once", "block (3 levels) in Object#nested",
          "Probe.relay", "probe_relay", "Probe.spin", "probe_spin", "hot_loop")


def build_probe(folder, *flags):
    headers = ruby_config(rubies.command(rubies.SYSTEM), "-I$(rubyhdrdir) -I$(rubyarchhdrdir)").split()
    subprocess.run(["cc", "-shared", "-fPIC", "-O2", "-g", "-fomit-frame-pointer", "-fno-stack-clash-protection",
                    "-fno-ipa-icf", "-Wl,--build-id", *flags, *headers, "-o", folder / PROBE,
                    WORKLOADS / "native_probe.c"], check=True)
    return folder / PROBE


@pytest.fixture(scope="module")
def built_probe(tmp_path_factory):
    return build_probe(tmp_path_factory.mktemp("probe"))


@pytest.fixture
def probe(lab, built_probe):
    return Path(shutil.copy(built_probe, lab.folder))


def above(sample, name):
    """The names above a frame, root first, without the kernel's."""
    names = [frame.name for frame in reversed(sample.stack) if frame.file != KERNEL]
    return tuple(names[names.index(name) + 1:])


def usual(profile, under, kind="cpu-time"):
    """What is above a frame for most of the time."""
    stacks = profile.by(lambda sample: above(sample, under), kind, under)
    [(stack, time)] = stacks.most_common(1)
    assert time > stacks.total() / 2, stacks
    return stack


def in_order(names, *wanted):
    rest = iter(names)
    return all(name in rest for name in wanted)


def share(profile, under, condition):
    times = profile.by(condition, under=under)
    return times[True] / times.total()


def load_probe(ruby):
    ruby.ask(f"require './native_probe'; require '{WORKLOADS}/native'")


def start_nap(ruby, code, root=Path("/")):
    tid = ruby.ask(f"park('early') {{ {code} }}")
    wait_for("the nap", lambda: "nanosleep" in (root / f"proc/{ruby.pid}/task/{tid}/stack").read_text())


def addresses(profile):
    """Of the probe's frames that have no name: the build id, and the address in the file."""
    message, text = profile.message, profile.message.string_table
    mappings = {mapping.id: mapping for mapping in message.mapping
                if text[mapping.filename].endswith(PROBE) and not mapping.has_functions}
    return {(text[mappings[place.mapping_id].build_id], place.address)
            for place in message.location if place.mapping_id in mappings}


@pytest.mark.parametrize("variant", with_slow(
    [rubies.SYSTEM, "2.5.7", "3.2.2", "3.1.2 --yjit", "3.4.8 --yjit", "4.0.6 --zjit"], "3.2.2"))
@pytest.mark.statistical
def test_c_frames_stand_above_their_methods_also_as_calls_begin_and_end(lab, probe, variant):
    profile = lab.record(*NATIVE, "--", *lab.ruby("native.rb churning nested jumping vanishing", rubies.eager(variant)))

    assert usual(profile, "Object#jumping") == (
        "Probe.jump", "yield_once", "block in Object#jumping", "Probe.spin", "probe_spin", "hot_loop")
    assert usual(profile, "Object#vanishing") == (
        "Probe.inner", "probe_inner", "block in Object#vanishing", "Probe.vanish",
        "block (2 levels) in Object#vanishing", "Probe.spin", "probe_spin", "hot_loop")
    assert NESTED in {above(sample, "Object#nested") for sample in profile.having(under="Object#nested")}
    for sample in whole_samples(profile, "Object#nested"):
        ours = [name for name in above(sample, "Object#nested") if name in NESTED]
        assert in_order(NESTED, *ours), sample.names
        assert sample.names[-1] == "<main>"
        assert not any(re.match(r"(rb_)?vm_(exec|call|sendish)", name) for name in sample.names)
    assert_at_least(share(profile, "Object#churning", lambda sample: GAP not in sample.names), 0.8)


def test_fibers_forks_signal_handlers_untouched_pages_and_mangled_names(lab, probe):
    profile = lab.record(*NATIVE, "--", *lab.ruby("native.rb fiber child signalled sparse mangled enumerated"))

    pids = profile.by(lambda sample: (sample.labels["pid"], above(sample, "Object#nested")), under="Object#nested")
    assert len({pid for (pid, stack), _ in pids.most_common(2) if stack == NESTED}) == 2
    assert in_order(usual(profile, "Probe.signalled"), "probe_signalled", "on_signal", "hot_loop")
    enumerated = usual(profile, "Object#enumerated")
    assert enumerated[:2] + enumerated[-3:] == ("Probe.outer", GAP, "Probe.spin", "probe_spin", "hot_loop")
    assert usual(profile, "Probe.sparse") == ("probe_sparse", "hot_loop")
    assert usual(profile, "Probe.mangled") == ("probe_mangled", "shop::Cart::total", "shop::parser::parse", "hot_loop")
    assert {frame.file for sample in profile.samples for frame in sample.stack if frame.name == "hot_loop"} == {
        str(probe)}


@pytest.mark.statistical
def test_well_known_libraries_are_unwound_also_where_they_call_back(lab):
    profile = lab.record(*NATIVE, "--", *lab.ruby("native_libraries.rb zlib openssl sqlite nokogiri"))

    for job, *path in [("zlib", "Zlib::Deflate.deflate", "deflate"),
                       ("openssl", "OpenSSL::KDF.pbkdf2_hmac", "PKCS5_PBKDF2_HMAC"),
                       ("sqlite", "SQLite3::Statement#step", "sqlite3_step", "sqlite3VdbeExec")]:
        whole = ("<main>", f"Object#{job}", *path)
        assert_at_least(share(profile, path[0], lambda sample: in_order(sample.names[::-1], *whole)), 0.7)
    for path in [("Object#sqlite", "SQLite3::Statement#step", "sqlite3_step", "block in Object#sqlite"),
                 ("Object#nokogiri", "Nokogiri::XML::SAX::ParserContext#parse_with", "xmlParseDocument")]:
        # A job also burns while it waits for the profiler to open its library.
        burning = [sample for sample in whole_samples(profile, "Object#burn")
                   if path[0] in sample.names and "Object#require_and_await" not in sample.names]
        called_back = [sample for sample in burning if in_order(sample.names[::-1], *path, "Object#burn")]
        assert called_back and all(sample in called_back or GAP in sample.names for sample in burning)
    assert_at_most(lab.stats()["losses"]["native_frames"], 0.1 * lab.stats()["native_stacks"])


@pytest.mark.slow
@pytest.mark.statistical
def test_a_short_recording_has_its_c_frames_though_the_profiler_and_its_parsers_share_a_busy_cpu(lab):
    cpus = sorted(os.sched_getaffinity(0))
    # The loops are in the profiler's session, since the scheduler may share a CPU out by sessions. A niceness that
    # was chosen is kept.
    loops = 'for n in $(seq 10); do (while kill -0 $$; do :; done) >/dev/null 2>&1 & done; exec "$@"'
    crowded = ["nice", "-n", 1, "taskset", "-c", cpus[0], "sh", "-c", loops, "sh"]
    lab.record("--native", "--overhead-target", "off", "--rate", 999, "--", "taskset", "-c", cpus[-1],
               *lab.ruby("native_libraries.rb together together together"), prefix=crowded)

    assert_at_most(lab.stats()["losses"]["native_frames"], 0.01 * lab.stats()["native_stacks"])


def test_a_wait_goes_into_the_kernel_whether_it_began_before_the_recording_or_during_it(lab, probe):
    ruby = Puppet(lab)
    load_probe(ruby)
    start_nap(ruby, "Probe.outer { Probe.nap(600_000_000) }")
    recording = Recording(lab, "--native", "--collect", "wall", "-p", ruby.pid)
    ruby.ask("napping && 0")
    profile = recording.stop()

    for thread in ("early", "main"):
        naps = [sample for sample in profile.having("wall-time", "Probe.nap") if sample.labels["thread name"] == thread]
        longest = max(naps, key=lambda sample: sample.values["wall-time"])
        assert in_order(longest.names[::-1], "Probe.outer", "probe_outer", "yield_once", "Probe.nap", "probe_nap",
                        "doze", "usleep", "hrtimer_nanosleep"), longest.names
        assert longest.stack[0].file == KERNEL and "bpf" not in " ".join(longest.names)
        assert longest.labels["state"] == "sleeping"


def test_what_is_not_certain_is_marked_and_counted_and_the_ruby_stack_stays(lab, probe):
    stderr = lab.run("record", "-o", lab.output, "--stats", lab.stats_file, *NATIVE, "--max-frames", 3000, "--",
                     *lab.ruby("native.rb ambiguous too_deep")).stderr
    profile, stats = Profile(lab.output), lab.stats()

    assert usual(profile, "Object#ambiguous") == (
        "Probe.vanish", GAP, "block in Object#ambiguous", "Probe.jump", GAP, "block (2 levels) in Object#ambiguous",
        "Probe.spin", "probe_spin", "hot_loop")
    deep = usual(profile, "Object#too_deep")
    assert deep[:2] == ("Probe.outer", GAP) and deep[-2:] == ("probe_spin", "hot_loop")
    assert deep.count("Object#deep") == 401
    assert 100 < stats["losses"]["native_frames"] < stats["native_stacks"]
    assert f"lost: {stats['losses']['native_frames']} stacks may lack some C frames ({GAP})" in stderr


def test_code_without_unwinding_tables_leaves_a_gap_below_it(lab):
    build_probe(lab.folder, "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    profile = lab.record(*NATIVE, "--", *lab.ruby("native.rb mangled"))

    assert usual(profile, "Object#mangled") == ("Probe.mangled", GAP, "hot_loop")


def test_a_separate_debug_file_names_a_stripped_library(lab, probe):
    subprocess.run(["objcopy", "--only-keep-debug", probe, lab.folder / "probe.debug"], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={lab.folder}/probe.debug", probe], check=True)

    assert usual(lab.record(*NATIVE, "--", *lab.ruby("native.rb nested")), "Object#nested") == NESTED


def test_a_frame_without_a_symbol_keeps_what_names_it_later_through_report(lab, probe, built_probe):
    subprocess.run(["strip", probe], check=True)
    recorded = lab.record(*NATIVE, "--", *lab.ruby("native.rb nested"))
    merged = lab.folder / "merged.pb.gz"
    lab.run("report", lab.output, lab.output, "--focus", "Object#nested", "-o", merged)

    stack = usual(recorded, "Object#nested")
    assert len(stack) == len(NESTED) and re.fullmatch(rf"{PROBE}\+0x[0-9a-f]+", stack[-1])
    kept = addresses(Profile(merged))
    assert kept <= addresses(recorded)
    [build_id] = {build_id for build_id, _ in kept}
    assert f"Build ID: {build_id}" in subprocess.check_output(["readelf", "-n", built_probe], text=True)
    named = subprocess.check_output(["addr2line", "-f", "-e", built_probe, *(hex(at) for _, at in kept)], text=True)
    assert {name for name in NESTED if "_" in name} <= set(named.split())


def test_a_deleted_library_in_another_mount_namespace_is_unwound(lab, probe):
    private = lab.folder / "private"
    private.mkdir()
    ruby = Puppet(lab, ["unshare", "--mount", "sh", "-ec", f'mount -t tmpfs none {private}; cp {probe} {private}; '
                        f'cd {private}; exec "$@"', "sh"])
    load_probe(ruby)
    ruby.ask(f"File.delete('{PROBE}')")
    recording = Recording(lab, "--native", "-p", ruby.pid)
    ruby.ask("run('nested')")
    ruby.end()

    assert usual(recording.finish(), "Object#nested") == NESTED


def test_without_the_kernels_symbols_one_frame_stands_for_it_and_the_user_is_told(lab):
    hidden = lab.folder / "kallsyms"
    hidden.write_text("0000000000000000 T _stext\n0000000000000000 T vfs_read\n")
    hide = ["unshare", "--mount", "sh", "-ec", f'mount --bind {hidden} /proc/kallsyms; exec "$@"', "sh"]
    reading = f"require '{WORKLOADS}/native'; File.open('/dev/urandom') {{ |file| repeat {{ file.read(1 << 20) }} }}"
    stderr = lab.run("record", "-o", lab.output, *NATIVE, "--", "/usr/bin/ruby", "-e", reading, prefix=hide).stderr

    in_kernel = Counter(tuple(frame.name for frame in sample.stack if frame.file == KERNEL)
                        for sample in Profile(lab.output).having(under="IO#read"))
    assert set(in_kernel) - {()} == {("In the kernel",)}
    assert "CAP_SYSLOG" in stderr


def test_the_agent_sends_native_frames_with_their_addresses_and_carries_them_between_periods(lab, fleet, probe):
    subprocess.run(["strip", probe], check=True)
    ruby = fleet.ruby()
    load_probe(ruby)
    start_nap(ruby, "Probe.nap(600_000_000)", fleet.path(""))
    with contextlib.ExitStack() as stack:
        receivers = {name: stack.enter_context(Receiver()) for name in ("datadog", "pyroscope", "otlp")}
        config = {"native": True, **{name: {"url": receiver.url} for name, receiver in receivers.items()}}
        agent = fleet.agent("--period", "500ms", "--config", fleet.config(json.dumps(config)),
                            "--output-dir", fleet.state / "profiles")
        agent.await_that("three periods", lambda: all(len(receiver.accepted) >= 3 for receiver in receivers.values()))
        agent.stop()

    kept = addresses(fleet.profiles()[2])
    assert len(kept) == 2
    assert addresses(backends.datadog(receivers["datadog"].accepted[2]).profile) == kept
    pushed = backends.pyroscope(receivers["pyroscope"].accepted[2])
    assert {address for series in pushed for address in addresses(series.profile)} == kept
    request = receivers["otlp"].accepted[2]
    backends.otlp(request)
    tables = backends.parse(backends.otlp_class("ExportProfilesServiceRequest"), backends.body_of(request)).dictionary
    assert kept == {(tables.attribute_table[mapping.attribute_indices[0]].value.string_value, place.address)
                    for place in tables.location_table for mapping in [tables.mapping_table[place.mapping_index]]
                    if tables.string_table[mapping.filename_strindex].endswith(PROBE)}


def test_without_the_flag_there_are_no_native_frames(lab, probe):
    lab.env["NOT_NATIVE"] = "1"
    profile = lab.record("--rate", 1999, "--overhead-target", "off", "--", *lab.ruby("native.rb jumping"))

    assert usual(profile, "Object#jumping") == ("Probe.jump", "block in Object#jumping", "Probe.spin")
    assert lab.stats()["native_stacks"] == 0 and len(profile.message.mapping) == 1
