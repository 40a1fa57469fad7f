/* What /proc says of a process: its mappings, its memory and its control groups. */
#include "proc/maps.h"
#include "proc/memory.h"
#include "proc/scope/cgroup.h"

#include "support/expect.h"
#include "support/vm.h"

#include <sys/mman.h>
#include <unistd.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OUTER_ID "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define TASK_ID "0123456789abcdef0123456789abcdef-1234567890"
#define POD "2c48913c-b29f-11e7-9350-020968147796"

TestSuite(proc, .timeout = TEST_TIMEOUT_SECONDS);

Test(proc, only_the_code_of_files_is_kept_of_the_mappings)
{
    g_autoptr(Maps) maps = maps_parse("1000-2000 r--p 00000000 08:01 7     /usr/bin/ruby\n"
                                      "2000-3000 r-xp 00001000 08:01 7     /usr/bin/ruby\n"
                                      "3000-4000 r-xp 00000000 00:00 0 \n"
                                      "4000-5000 r-xp 00000000 00:00 0     [vdso]\n"
                                      "\ngarbage r-xp\n"
                                      "5000-6000 r-xp 00000000 08:01 9     /my app/lib.so (deleted)");
    cr_assert_eq(maps->mappings->len, 2);
    const struct mapping *ruby = maps_find(maps, 0x2fff);
    cr_expect(ruby->start == 0x2000 && ruby->offset == 0x1000 && ruby->inode == 7);
    cr_expect_str_eq(maps_find(maps, 0x5000)->path, "/my app/lib.so");
    cr_expect_null(maps_find(maps, 0x1fff));
    cr_expect_null(maps_find(maps, 0x3000));
}

Test(proc, a_missing_process_is_reported_as_gone)
{
    g_autoptr(GError) of_maps = NULL;
    g_autoptr(GError) of_memory = NULL;
    cr_expect(!maps_read(INT32_MAX, &of_maps) && error_is(of_maps, ERROR_GONE));
    cr_expect(!memory_open(INT32_MAX, &of_memory) && error_is(of_memory, ERROR_GONE));
}

Test(proc, a_string_is_read_up_to_the_edge_of_its_mapping)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    g_autoptr(Memory) memory = memory_open(getpid(), NULL);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert(memory && pages != MAP_FAILED);
    char *last = pages + page - sizeof("UTF-8");
    g_strlcpy(last, "UTF-8", sizeof("UTF-8"));
    munmap(pages + page, page);

    char buffer[64];
    cr_expect(memory_string(memory, (uintptr_t)last, buffer, sizeof(buffer)) && strcmp(buffer, "UTF-8") == 0);
    cr_expect_not(memory_string(memory, (uintptr_t)last, buffer, strlen("UTF-8")));
    cr_expect_eq(memory_word(memory, UINT64_MAX), 0);
}

Test(proc, a_cache_of_pages_gives_what_its_source_would_in_fewer_reads)
{
    g_autoptr(Vm) vm = vm_new("3.4.8", 1);
    vm_hide(vm, vm->address, 8);
    g_autoptr(Memory) cache = memory_cached(&vm->memory);
    uint64_t cached_reads = 0;
    uint64_t reads = 0;
    for (uint64_t address = VM_BIAS - 64; address < VM_BIAS + vm->bytes->len + 64; address += 20, reads++) {
        uint8_t direct[24];
        uint8_t cached[sizeof(direct)];
        bool readable = memory_read(&vm->memory, address, direct, sizeof(direct));
        vm->reads = 0;
        cr_assert_eq(memory_read(cache, address, cached, sizeof(cached)), readable);
        cr_assert(!readable || memcmp(direct, cached, sizeof(direct)) == 0);
        cached_reads += vm->reads;
    }
    cr_expect_lt(cached_reads, reads);
}

Test(proc, a_container_is_known_by_the_name_that_any_runtime_gives_its_group)
{
    static const char *const CASES[][2] = {
        {"0::/system.slice/docker-" ID ".scope\n", ID},
        {"12:pids:/\n11:cpu,cpuacct:/docker/" ID "\n0::/\n", ID},
        {"0::/kubepods.slice/kubepods-pod1.slice/cri-containerd-" ID ".scope\n", ID},
        {"3:cpu:/system.slice/kubepods-pod1.slice:cri-containerd:" ID "\n", ID},
        {"0::/machine.slice/libpod-" ID ".scope/container\n", ID},
        {"0::/docker/" OUTER_ID "/docker/" ID "\n", ID},
        {"1:name=systemd:/ecs/0123456789abcdef0123456789abcdef/" TASK_ID "\n", TASK_ID},
        {"0::/machine.slice/libpod-conmon-" ID ".scope\n", NULL},
        {"0::/user.slice/user-1000.slice/session-2.scope\n", NULL},
        {"0::/docker/" ID "0\n", NULL},
        {"", NULL},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++)
        expect_text(cgroup_container_id(CASES[index][0]), CASES[index][1]);
}

Test(proc, a_pod_is_known_under_either_cgroup_driver)
{
    expect_text(cgroup_pod_uid("4:cpu:/kubepods/burstable/pod" POD "/" ID "\n"), POD);
    expect_text(cgroup_pod_uid("0::/kubepods-burstable-pod2c48913c_b29f_11e7_9350_020968147796.slice/x.scope\n"), POD);
    expect_text(cgroup_pod_uid("0::/kubepods.slice/podman.service\n"), NULL);
}

Test(proc, a_service_is_the_innermost_unit_that_does_not_host_others)
{
    static const char *const CASES[][2] = {
        {"0::/system.slice/shop.web.service\n", "shop.web"},
        {"2:pids:/\n1:name=systemd:/system.slice/puma@2.service/workers\n", "puma"},
        {"0::/user.slice/user@1000.service/app.slice/jobs.service\n", "jobs"},
        {"0::/system.slice/shop.service/docker.service\n", "shop"},
        {"0::/system.slice/docker.web.service\n", "docker.web"},
        {"0::/user.slice/user@1000.service/init.scope\n", NULL},
        {"0::/system.slice/sshd.service\n", NULL},
        {"0::/system.slice/shop.service.d\n", NULL},
        {"0::/.service\n", NULL},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(CASES); index++)
        expect_text(cgroup_service(CASES[index][0]), CASES[index][1]);
}
