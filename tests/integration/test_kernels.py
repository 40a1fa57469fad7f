"""The programs load, and give exact stacks, on each supported kernel and architecture, in an emulated machine."""
import json
import platform

import pytest

from estimates import assert_at_least, assert_near, assert_usually
from guest import kernels, qemu
from lab import BINARY, WORKLOADS
from memory import ALLOCATIONS, LIVE, classes
from oracle import UNTHROTTLED, assert_same_stacks, expected_stacks, held_stacks
from shipped import static_program
from stage import PPOLL_ON
from support.profiles import Profile
from test_call_edges import impossible_edges
from test_last_stacks import assert_died_in
from test_states import STATES, assert_held_up, usual_states
from test_timeline import assert_timed
from test_wall import assert_lives

ARM64 = BINARY.parent / "arm64/dist"
PRELUDE = """
set -e
export HOLD_SECONDS=0.06 WARM_UP_SECONDS=1 RUBYOPT=--disable-gems
record() {
    name=$1
    shift
    TRUTH=/out/$name.json rbprof-bpf record -o /out/$name.pb.gz --no-native-filenames --rate 250 "$@"
}
echo +cpu +memory > /sys/fs/cgroup/cgroup.subtree_control
"""
STEPS = {
    "frames": f"record frames {' '.join(UNTHROTTLED)} -- ruby /workloads/frames.rb",
    "edges": f"record edges {' '.join(UNTHROTTLED)} -- ruby /workloads/frames_edges.rb 3",
    "forking": "HOLD_SECONDS=1 record forking -c cpu -- ruby /workloads/frames_forking.rb",
    "blocked": """
TRUTH=/out/blocked.json ruby /workloads/frames_blocked.rb &
until [ -e /out/blocked.json ]; do sleep 0.2; done
rbprof-bpf snapshot --no-native-filenames --format json -p $! > /out/snapshot.json
""",
    "lives": "record lives --overhead-target off -- ruby /workloads/wall_lives.rb staggered",
    "states": "record states --overhead-target off -- ruby /workloads/states.rb 1",
    "heap": "record heap --collect heap --overhead-target off -- ruby /workloads/memory_guest.rb 200000",
    "exact": "record exact --collect heap --alloc-exact -- ruby /workloads/memory_guest.rb 2000",
    "rss": "record rss --collect rss --overhead-target off -- ruby /workloads/resident_guest.rb",
    "quota": """
mkdir /sys/fs/cgroup/quota
echo 30000 100000 > /sys/fs/cgroup/quota/cpu.max
record quota --overhead-target off -- ruby -e 'require "json"; File.write("/sys/fs/cgroup/quota/cgroup.procs", $$)
                                               load "/workloads/states_working.rb"' compute
""",
    "native": "JOB_SECONDS=1 record native --native --overhead-target off -- ruby /workloads/native_guest.rb",
    "segv": "record segv -c cpu --stats /out/segv.stats -- ruby /workloads/doomed.rb fault || [ $? -gt 128 ]",
    "oom": """
mkdir /sys/fs/cgroup/small
echo 40M > /sys/fs/cgroup/small/memory.max
record oom -c heap --stats /out/oom.stats -- ruby /workloads/doomed.rb hoard /sys/fs/cgroup/small || [ $? = 137 ]
""",
    # The first job is on a CPU that was offline at the start, and the second after it has gone and come back.
    "hotplug": """
echo 0 > /sys/devices/system/cpu/cpu1/online
record hotplug -c cpu --overhead-target off -- ruby /workloads/hotplug.rb
""",
    # A sample is dated when the profiler reads it, so the clock steps only once the profiler has caught up and is idle.
    "timeline": f"""
(
    [ $(uname -m) = x86_64 ] && ppoll={PPOLL_ON["x86_64"]} || ppoll={PPOLL_ON["aarch64"]}
    until [ -e /out/timeline.json.waiting ]; do sleep 0.2; done
    for _ in 1 2 3; do
        sleep 0.5
        until grep -qs "^$ppoll [^ ]* 0x2 " $(printf '/proc/%s/syscall ' $(pidof rbprof-bpf)); do sleep 0.2; done
    done
    date -s @$(($(date +%s) + 3600))
) &
record timeline --overhead-target off --timeline -- ruby /workloads/timeline.rb compute doze await_step compute_later \\
    collect
""",
}
# A group keeps the tests of one guest on one worker, so that it boots once.
GUESTS = [pytest.param((kernel, arch), id=f"{kernel}-{arch}",
                       marks=[pytest.mark.xdist_group(f"{kernel}-{arch}"),
                              *([] if (kernel, arch) == ("5.10", "amd64") else [pytest.mark.slow])])
          for arch in ("amd64", "arm64") for kernel in kernels.VERSIONS]
BOOTS = {}
pytestmark = pytest.mark.statistical


def boot(kernel, arch, steps, folder):
    """Runs some of the steps in a guest, and gives the folder with what they made."""
    native = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()] == arch
    program = static_program() if native else ARM64 / BINARY.name
    if not native and (arch != "arm64" or not program.exists()):
        pytest.skip(f"there is no build for {arch}; `make arm64` cross-builds one for arm64")

    result = qemu.run(kernel, arch, {"/usr/local/bin/rbprof-bpf": program, "/workloads": WORKLOADS},
                      "\n".join([PRELUDE, *(STEPS[step] for step in steps)]), timeout=1200)
    assert result.status == 0, result.output + result.console
    for name, content in result.files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(scope="module", params=GUESTS)
def guest(request):
    return request.param


@pytest.fixture
def results(guest, request, tmp_path_factory):
    """Gives the folder of what a step made. One boot runs them all, and a test that is run again gets its own."""
    def folder_of(step):
        if getattr(request.node, "execution_count", 1) > 1:
            return boot(*guest, [step], tmp_path_factory.mktemp("guest"))
        if guest not in BOOTS:
            BOOTS[guest] = None
            BOOTS[guest] = boot(*guest, STEPS, tmp_path_factory.mktemp("guest"))
        assert BOOTS[guest], "this guest failed in an earlier test"
        return BOOTS[guest]
    return folder_of


def recorded(results, name):
    folder = results(name)
    return Profile(folder / f"{name}.pb.gz"), json.loads((folder / f"{name}.json").read_text())


def assert_exact(results, name, workload):
    profile, truth = recorded(results, name)
    assert_same_stacks(held_stacks(profile), expected_stacks(workload, truth))
    return profile


def test_every_kind_of_frame_is_exact(results):
    assert_exact(results, "frames", "frames.rb")


def test_no_call_edge_is_invented(results):
    profile = Profile(results("edges") / "edges.pb.gz")

    assert profile.total("cpu-samples", under="Edges#spin") > 100
    assert impossible_edges(profile) == {}


def test_a_forked_child_is_followed(results):
    profile = assert_exact(results, "forking", "frames_forking.rb")

    [parent], [child] = profile.by("pid", under="Family.parent"), profile.by("pid", under="Family.child")
    assert parent != child


def test_a_snapshot_shows_blocked_threads(results):
    [process] = json.loads((results("blocked") / "snapshot.json").read_text())["processes"]
    threads = {thread["name"]: thread for thread in process["threads"]}

    for name, lines in json.loads((results("blocked") / "blocked.json").read_text()).items():
        assert [frame["line"] for frame in threads[name]["frames"]] == lines
        assert threads[name]["state"] == name


def test_wall_time_adds_up_to_each_threads_life(results):
    assert_lives(*recorded(results, "lives"), slack=0.1)


def test_each_kind_of_wait_has_its_state(results):
    states = usual_states(Profile(results("states") / "states.pb.gz"))

    # In a slow guest a thread may queue for the GVL, while the others start, for longer than it then waits.
    queued = {name for name, state in states.items() if state == "waiting for gvl"}
    assert states == {**STATES, **dict.fromkeys(queued, "waiting for gvl")}
    assert_usually(not queued)


def test_time_lost_to_a_cpu_quota_is_waiting_for_cpu(results):
    assert_held_up(*recorded(results, "quota"), rel=0.2)


def test_a_cpu_that_comes_online_or_comes_back_is_sampled(results):
    profile, truth = recorded(results, "hotplug")

    for job, seconds in truth.items():
        # On a busy host, the emulator delivers several ticks as one.
        assert_at_least(profile.total(under=f"Object#{job}") / 1e9, seconds / 5)


def test_timestamps_are_right_on_both_sides_of_a_step_of_the_system_clock(results):
    profile, truth = recorded(results, "timeline")

    assert truth["compute_later"][0] - truth["compute"][1] > 3000
    assert_timed(profile, truth, {"compute": "cpu-time", "doze": "wall-time", "compute_later": "cpu-time",
                                  "collect": "timeline"}, slack=0.1)
    assert profile.by("thread name", "wall-time")["main"] / 1e9 <= profile.seconds < 600


@pytest.mark.parametrize("name, error", [("heap", 0.2), ("exact", 0.005)])
def test_allocations_add_up_and_only_their_survivors_are_in_the_heap(results, name, error):
    profile, truth = recorded(results, name)
    count = truth["count"]

    assert_near(profile.total(ALLOCATIONS), truth["total"], rel=0.02)
    assert_near(classes(profile, ALLOCATIONS, "litter")["Litter"], count, rel=error)
    assert_near(classes(profile, LIVE, "keep")["Kept"], count, rel=error)
    assert classes(profile, LIVE, "litter")["Litter"] <= count * error


def test_growth_is_under_the_stacks_that_caused_it(results):
    profile, truth = recorded(results, "rss")

    assert_near({job: profile.total("rss-growth", f"Object#{job}") for job in truth}, truth, abs=2e6)
    assert set(profile.by("page", "rss-growth", "Object#write_pages")) == {"copied"}


@pytest.mark.parametrize("name, cause, method", [("segv", "SIGSEGV", "Object#fault"), ("oom", "OOM", "Object#hoard")])
def test_a_dying_process_leaves_its_last_stack(results, name, cause, method):
    [report] = json.loads((results(name) / f"{name}.stats").read_text())["last_stacks"]

    assert report["cause"] == cause
    assert_died_in(report, method)


def test_native_frames_reach_libraries_and_the_kernel(results):
    profile = Profile(results("native") / "native.pb.gz")

    in_libz = profile.by(lambda sample: "deflate" in sample.names, under="Object#compress")
    assert_at_least(in_libz[True] / in_libz.total(), 0.8)
    assert any(sample.stack[0].file == "[kernel]" for sample in profile.having("wall-time", "Kernel#sleep"))
