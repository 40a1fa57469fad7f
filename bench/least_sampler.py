"""The floor of a sample: the least that any sampler in BPF does at a tick, with the caches as the target leaves them.

It looks the process up, copies and hashes the main thread's control frames, and sends 64 bytes. It names nothing.
"""
import ctypes
import fcntl
import os
import platform
import signal
import struct
import subprocess
import sys

from . import floor, meters

_BPF_MAP_UPDATE_ELEM = 2
_SOURCE = b"""
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

enum { FRAME_WORDS = 7, MOST_FRAMES = 128 };
char LICENSE[] SEC("license") = "Dual MIT/GPL";
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 1 << 22); } ring SEC(".maps");
struct {
    __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 64); __type(key, __u32); __type(value, __u64);
} contexts SEC(".maps");
__u64 frames[MOST_FRAMES][FRAME_WORDS];

SEC("perf_event") int on_tick(void *unused)
{
    __u32 pid = bpf_get_current_pid_tgid() >> 32;
    __u64 *context = bpf_map_lookup_elem(&contexts, &pid);
    struct { __u64 stack, words, top_frame; } ec;
    if (!context || bpf_probe_read_user(&ec, sizeof(ec), (void *)*context))
        return 0;
    __u64 bytes = ec.stack + 8 * ec.words - ec.top_frame;
    bytes = bytes < sizeof(frames) ? bytes : sizeof(frames);
    bpf_probe_read_user(frames, bytes, (void *)ec.top_frame);
    __u64 record[8] = {bpf_ktime_get_ns()};
    for (__u64 index = 0; index < MOST_FRAMES && index * sizeof(frames[0]) < bytes; index++)
        record[1] = (record[1] ^ frames[index][0]) * 0x9e3779b97f4a7c15ULL + frames[index][2];
    return bpf_ringbuf_output(&ring, record, sizeof(record), BPF_RB_NO_WAKEUP) & 0;
}
"""


def command(pid: int, context: str, rate_hz: int) -> list[object]:
    """Samples until SIGINT. `context` is what workloads/context.rb wrote."""
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    return ["env", f"PYTHONPATH={paths}", sys.executable, "-B", "-m", __name__, pid, context, rate_hz]


def _sample(pid: int, context: int, rate_hz: int) -> None:
    code = subprocess.run(["clang", "-target", "bpf", "-O2", "-g", f"-I/usr/include/{platform.machine()}-linux-gnu",
                           "-xc", "-c", "-", "-o", "-"], input=_SOURCE, stdout=subprocess.PIPE, check=True).stdout
    libbpf = ctypes.CDLL("libbpf.so.1")
    libbpf.bpf_object__open_mem.restype = libbpf.bpf_object__next_program.restype = ctypes.c_void_p
    loaded = ctypes.c_void_p(libbpf.bpf_object__open_mem(code, ctypes.c_size_t(len(code)), None))
    if libbpf.bpf_object__load(loaded) != 0:
        sys.exit("cannot load the least sampler")
    key, value = ctypes.c_uint32(pid), ctypes.c_uint64(context)
    update = struct.pack("I4xQQQ", libbpf.bpf_object__find_map_fd_by_name(loaded, b"contexts"), ctypes.addressof(key),
                         ctypes.addressof(value), 0)
    meters.system_call("bpf", _BPF_MAP_UPDATE_ELEM, update, len(update))
    program = libbpf.bpf_program__fd(ctypes.c_void_p(libbpf.bpf_object__next_program(loaded, None)))
    with floor.timer(program, rate_hz, min(os.sched_getaffinity(pid))) as event:
        fcntl.ioctl(event, floor.IOC_ENABLE, 0)
        signal.pause()


if __name__ == "__main__":
    _sample(*map(int, sys.argv[1:]))
