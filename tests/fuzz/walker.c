/* Hostile VM memory. The input is a list of changes to the example VM, so that nearly every run gets deep into it. */
#include "targets.h"

#include "ruby/vm/check.h"
#include "walk/reading.h"

enum {
    MAX_THREADS_SAMPLED = 4,
    MAX_READS = 2 * 1000 * 1000, /* by all of exercise_vm; more is as good as a hang */
};

enum change {
    SET_VALUE,
    SET_ADDRESS,
    COPY_WORD,
    FLIP_BIT,
    ADD,
    HIDE,
    SET_ANY_WORD,
    CHANGE_COUNT
};

void require_sound_backtrace(const struct backtrace *backtrace, uint32_t max_frames)
{
    g_assert(backtrace->count >= 1 && backtrace->count <= max_frames);
    g_autofree char *text = backtrace_text(backtrace);
    g_assert(g_utf8_validate(text, -1, NULL));
}

static void exercise_thread(struct observer *observer, uint64_t thread)
{
    struct walk *walk = observer->walk;
    if (!observer_sample(observer, thread))
        return;
    require_sound_backtrace(&observer->backtrace, walk->max_frames);
    walk_note_wait(walk, 0, thread, thread, thread);
    uint64_t key = walk_thread_key(walk);
    g_free(backtrace_thread_name(&observer->backtrace, names_thread(observer->names, key)));
    native_word(walk, walk->build.layout.thread_tid);
    walk_find_thread(walk, native_word(walk, walk->build.layout.thread_pthread), 0);
}

void exercise_vm(const struct vm *vm, uint32_t max_frames)
{
    g_autoptr(Observer) observer = observer_new(vm);
    uint64_t reads_before = vm->reads;
    observer->walk->max_frames = max_frames;
    observer->walk->tracers = TRACER_DATADOG | TRACER_OTEL | TRACE_ENDPOINTS;
    if (walk_open(observer->walk)) {
        g_autoptr(GArray) threads = walker_threads(observer->walk);
        g_assert(threads->len <= WALK_MAX_THREADS);
        for (guint index = 0; index < MIN(threads->len, MAX_THREADS_SAMPLED); index++)
            exercise_thread(observer, g_array_index(threads, uint64_t, index));
        walk_find_thread(observer->walk, UINT64_MAX, 0);
    }
    check_vm(observer->walk, NULL);
    check_names(observer->walk, NULL);
    g_assert_cmpuint(vm->reads - reads_before, <=, MAX_READS);
}

static uint64_t take_word_in_use(const struct vm *vm, struct input *input)
{
    return g_array_index(vm->written, uint64_t, take(input, 2) % vm->written->len);
}

void change_vm(struct vm *vm, struct input *input)
{
    enum change how = (enum change)(take(input, 1) % CHANGE_COUNT);
    uint64_t address =
        how == SET_ANY_WORD ? VM_BIAS + take(input, 2) % (vm->bytes->len / 8) * 8 : take_word_in_use(vm, input);
    uint64_t value = vm_get(vm, address);
    if (how == SET_VALUE)
        value = take(input, 8);
    else if (how == SET_ADDRESS || how == SET_ANY_WORD)
        value = take_word_in_use(vm, input);
    else if (how == COPY_WORD)
        value = vm_get(vm, take_word_in_use(vm, input));
    else if (how == FLIP_BIT)
        value ^= UINT64_C(1) << take(input, 1) % 64;
    else if (how == ADD)
        value += (take(input, 1) - 128) * 8;
    else
        vm_hide(vm, address, take(input, 1));
    memcpy(vm->bytes->data + (address - VM_BIAS), &value, sizeof(value));
}

int fuzz_walker(const uint8_t *data, size_t size)
{
    static struct vm *examples[VM_RELEASE_COUNT];
    struct input input = {data, size};
    size_t release = take(&input, 1) % VM_RELEASE_COUNT;
    if (!examples[release]) {
        examples[release] = vm_new(VM_RELEASES[release], 100);
        vm_run_example(examples[release]);
    }

    struct vm vm = *examples[release];
    g_autoptr(GByteArray) bytes = g_byte_array_append(g_byte_array_new(), vm.bytes->data, vm.bytes->len);
    vm.bytes = bytes;
    uint32_t max_frames = take_max_frames(&input);
    while (input.size > 0)
        change_vm(&vm, &input);
    exercise_vm(&vm, max_frames);
    return 0;
}
