"""Ruby is found and read however it was built, and a layout is trusted only if it fits."""
import json
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

import builds
from cue import record_on_cue
from estimates import assert_at_least
from guest import debian
from lab import ROOT, WORKLOADS
from oracle import HIGH_RATE, assert_frames_are_rubys
from stage import Recording
from support import rubies
from support.profiles import Profile
from test_call_edges import SECONDS, impossible_edges

pytest_plugins = ["fleet"]

TABLES = ROOT / "layouts" / platform.machine()
DEBIAN_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
WITHOUT_LIBRARY = ("--disable-gems", f"-I{WORKLOADS / 'bare'}")


def run(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, **options)


def ruby_that_ran(lab):
    [ruby] = lab.stats()["rubies"]
    return ruby["version"], ruby["layout"]


def libruby_of(ruby):
    find = "print File.read('/proc/self/maps')[%r{/.*/libruby.*}]"
    return Path(run(*ruby, "-e", find, capture_output=True, text=True).stdout)


def relabelled(lab, release, new_release):
    """The command for a Ruby whose library claims to be another release."""
    ruby = rubies.command(release)
    library = builds.relabel(libruby_of(ruby), lab.folder / "libruby.so", release, new_release)
    return ["env", f"LD_PRELOAD={library}", *ruby, *WITHOUT_LIBRARY]


def with_mounted(source, target, *command):
    """A command that sees `source` at `target`, in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$1" "$2" && shift 2 && exec "$@"', "sh", source, target,
            *command]


def embedding(lab, source, *flags):
    headers = builds.ruby_config(rubies.command(rubies.SYSTEM), "-I$(rubyhdrdir) -I$(rubyarchhdrdir)").split()
    run("cc", *headers, "-o", lab.folder / "engine", WORKLOADS / source, *flags)
    return lab.folder / "engine"


@pytest.mark.parametrize("suite, series", [("bullseye", "2.7."), ("trixie", "3.3.")])
@pytest.mark.statistical
def test_the_stripped_rubies_of_other_debian_releases_give_exact_frames_in_a_chroot(lab, suite, series):
    root = debian.root(suite, DEBIAN_ARCH, ["ruby"])
    shutil.copytree(WORKLOADS, lab.folder / "workloads")
    lab.env["TRUTH"] = f"/var/{lab.truth_file.name}"
    ruby = with_mounted(lab.folder, root / "var", "chroot", root, "/usr/bin/ruby")

    assert_frames_are_rubys(lab, ruby, folder=Path("/var/workloads"))
    assert ruby_that_ran(lab)[0].startswith(series)
    assert impossible_edges(lab.record(*HIGH_RATE, "--", *ruby, "/var/workloads/frames_edges.rb", SECONDS)) == {}


@pytest.mark.statistical
def test_a_shared_ruby_is_found_under_any_name(lab):
    ruby = rubies.command(rubies.SYSTEM)
    library = shutil.copy(libruby_of(ruby), lab.folder / "libscripting.so")
    (lab.folder / builds.ruby_config(ruby, "$(LIBRUBY_SONAME)")).symlink_to(library)

    assert_frames_are_rubys(lab, [embedding(lab, "embed_linked.c", library, f"-Wl,-rpath,{lab.folder}")])
    assert lab.stats()["rubies"][0]["path"] == str(library)


@pytest.mark.statistical
def test_a_ruby_that_is_loaded_late_is_found(lab):
    library = shutil.copy(libruby_of(rubies.command(rubies.SYSTEM)), lab.folder / "plugin.so")

    assert_frames_are_rubys(lab, [embedding(lab, "embed_late.c", "-ldl"), library])
    # The quarter of a second between the loading of Ruby and its start.
    assert_at_least(Profile(lab.output).total(under="In native code") / 1e9, 0.15)


def test_a_ruby_that_is_slow_to_be_loaded_is_found_without_a_tick(lab):
    program = embedding(lab, "embed_late.c", "-DIDLE", "-ldl")
    profile = record_on_cue(lab, "--rate", 1, "--", program, libruby_of(rubies.command(rubies.SYSTEM)),
                            "--disable-gems", "-e", "$stdin.read; sleep 1")

    assert profile.total("wall-time", "Kernel#sleep") > 0


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-rdynamic", "-rdynamic -s", "", "-s", "-s -no-pie"])
@pytest.mark.statistical
def test_a_static_ruby_is_found_with_or_without_symbols(lab, flags):
    archive = builds.from_source().with_name("libruby-static.a")
    program = embedding(lab, "embed_linked.c", "-DWITHOUT_EXTENSIONS", *flags.split(), archive,
                        "-lcapstone", "-lgmp", "-lcrypt", "-lz", "-lm")

    assert_frames_are_rubys(lab, [program, *WITHOUT_LIBRARY])
    assert lab.stats()["rubies"][0]["path"] == str(program)


@pytest.mark.parametrize("release, unknown", [("2.7.2", "2.7.9"), ("3.3.6", "3.3.5"), ("4.0.6", "4.0.9"),
                                              ("4.0.2", "4.0.9")])
@pytest.mark.statistical
def test_an_unknown_patch_release_takes_the_nearest_table_that_fits(lab, release, unknown):
    assert not (TABLES / f"{unknown}.json").exists()

    assert_frames_are_rubys(lab, relabelled(lab, release, unknown))
    assert ruby_that_ran(lab) == (unknown, "nearest built-in table")


def test_an_unknown_series_is_refused_with_the_remedy_while_other_processes_are_profiled(lab):
    unknown = lab.start([*relabelled(lab, "3.4.8", "9.9.9"), WORKLOADS / "frames_steady.rb"])
    [line] = lab.run("record", "-o", lab.output, "-d", 1, "-p", unknown.pid, status=125).stderr.splitlines()
    assert "Ruby 9.9.9 is not supported" in line and "--layout" in line

    both = '"$@" & until grep -q "is not supported" record.log; do sleep 0.02; done; ruby "$0" 0.5; kill $!'
    profile = Recording(lab, "--", "bash", "-c", both, WORKLOADS / "brief.rb", *unknown.args).finish()
    [refusal] = lab.stats()["refused"]
    assert "Ruby 9.9.9 is not supported" in refusal["reason"] and "--layout" in refusal["reason"]
    [profiled] = profile.by("pid", under="Object#brief_job")
    assert profiled != refusal["first_pid"]


def test_the_agent_counts_each_refused_process_once(fleet):
    unknown = relabelled(fleet.lab, "3.4.8", "9.9.9")
    for _ in range(2):
        fleet.lab.start([*fleet.prefix, *unknown, WORKLOADS / "frames_steady.rb"])
    agent = fleet.agent("--period", "300ms", "--metrics", "127.0.0.1:0")
    agent.await_that("the refusals", lambda: agent.metrics()["rbprof_refused_processes_total"] >= 2)
    periods = agent.metrics()["rbprof_periods_total"]
    agent.await_that("more periods", lambda: agent.metrics()["rbprof_periods_total"] >= periods + 2)
    assert agent.metrics()["rbprof_refused_processes_total"] == 2


@pytest.mark.parametrize("other", ["3.0.7", "3.2.2", "4.0.6"])
def test_the_live_check_refuses_a_layout_from_another_ruby(lab, other):
    layout = {**json.loads((TABLES / f"{other}.json").read_text()), "ruby": "3.4.8"}
    (lab.folder / "wrong.json").write_text(json.dumps(layout))
    target = lab.start(lab.ruby("frames_steady.rb", "3.4.8"))

    refusal = lab.run("record", "-o", lab.output, "-d", 1, "--layout", "wrong.json", "-p", target.pid, status=125)
    [line] = refusal.stderr.splitlines()
    assert "with the layout from the --layout file" in line


@pytest.mark.statistical
def test_an_unknown_ruby_whose_collector_has_changed_keeps_its_stacks_and_says_what_it_loses(lab):
    layout = json.loads((TABLES / "3.4.8.json").read_text()) | {"ruby": "3.9.8"}
    layout["fields"] = {name: value for name, value in layout["fields"].items()
                        if not name.startswith("gc_") and name != "vm_objspace"}
    (lab.folder / "new.json").write_text(json.dumps(layout))
    ruby = relabelled(lab, "3.4.8", "3.9.8")
    assert_frames_are_rubys(lab, ruby, "--layout", "new.json")

    target = lab.start([*ruby, WORKLOADS / "frames_steady.rb"])
    options = ("--layout", "new.json", "-p", target.pid)
    warnings = lab.run("record", "--collect", "all", "-o", lab.output, "-d", 1, *options).stderr
    cause = "its layout does not describe the collector: it lacks ractor_objspace"
    assert f"Ruby 3.9.8 is profiled without GC time: {cause}" in warnings and f"have no stacks: {cause}" in warnings
    assert Profile(lab.output).total("wall-time") > 0
    assert cause in lab.run("heap", *options, status=2).stderr


@pytest.fixture
def future_ruby(lab):
    """A Ruby with DWARF, of a series for which there is no table."""
    return builds.relabel(builds.from_source(), lab.folder / "ruby", "3.1.2", "3.9.2")


@pytest.mark.slow
def test_the_generator_gives_the_built_in_table(unprivileged_lab):
    made = unprivileged_lab.run("layout", builds.from_source()).stdout

    assert json.loads(made) == json.loads((TABLES / "3.1.2.json").read_text())


@pytest.mark.slow
@pytest.mark.statistical
def test_a_ruby_with_dwarf_needs_no_table(lab, future_ruby):
    assert_frames_are_rubys(lab, [future_ruby, *WITHOUT_LIBRARY])
    assert ruby_that_ran(lab) == ("3.9.2", "DWARF")


@pytest.mark.slow
@pytest.mark.statistical
def test_dwarf_is_found_through_a_debug_link(lab, future_ruby):
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", future_ruby, lab.folder / "symbols")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={lab.folder / 'symbols'}", future_ruby)

    assert_frames_are_rubys(lab, [future_ruby, *WITHOUT_LIBRARY])
    assert ruby_that_ran(lab) == ("3.9.2", "DWARF")


@pytest.mark.slow
@pytest.mark.parametrize("shared_by_dwz", [False, True])
@pytest.mark.statistical
def test_dwarf_is_found_by_build_id_in_the_processs_own_root(lab, future_ruby, shared_by_dwz):
    symbols = builds.debug_file_of(future_ruby, lab.folder / "debug")
    run("objcopy", "--only-keep-debug", future_ruby, symbols)
    run("strip", future_ruby)
    if shared_by_dwz:
        twin = shutil.copy(symbols, lab.folder / "twin.debug")
        run("dwz", "-m", lab.folder / "debug/common.debug", "-M", "/usr/lib/debug/common.debug", symbols, twin)

    assert_frames_are_rubys(lab, with_mounted(lab.folder / "debug", "/usr/lib/debug", future_ruby, *WITHOUT_LIBRARY))
    assert ruby_that_ran(lab) == ("3.9.2", "DWARF")


@pytest.mark.slow
@pytest.mark.statistical
def test_a_stripped_ruby_is_refused_until_it_is_given_the_layout_of_its_unstripped_twin(lab, future_ruby):
    lab.run("layout", future_ruby, "-o", "layout.json")
    run("strip", future_ruby)

    assert "--layout" in lab.run("record", "--", future_ruby, "-e", "", status=125).stderr
    assert_frames_are_rubys(lab, [future_ruby, *WITHOUT_LIBRARY], "--layout", "layout.json")
    assert ruby_that_ran(lab) == ("3.9.2", "--layout file")
