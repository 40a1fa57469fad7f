/* From a JIT's machine code to lines. The code is as YJIT and ZJIT emit it. */
#include "support/expect.h"
#include "support/observer.h"
#include "walk/jit/arm64.h"
#include "walk/jit/use.h"
#include "walk/jit/x86.h"

TestSuite(jit, .timeout = TEST_TIMEOUT_SECONDS);

struct decoded {
    const char *text;
    const char *bytes;
    uint32_t length;
    uint32_t kind;
    uint64_t operand; /* 0 if it has none; the instruction is at AT */
};

enum {
    AT = 0x100000
};

#define CODE(bytes) bytes, sizeof(bytes) - 1

static void expect_decoded(const struct decoded *rows, size_t count, bool arm64)
{
    struct ruby_layout layout = vm_layout("3.4.8").fields;
    struct jit_cursor cursor = {.copy_start = AT};
    for (const struct decoded *row = rows; row < rows + count; row++) {
        memset(cursor.copy, 0, sizeof(cursor.copy));
        memcpy(cursor.copy, row->bytes, row->length);
        cursor.address = AT;
        cursor.operand = 0;
        uint32_t kind = JIT_END;
        for (int step = 0; step < 4 && cursor.address < AT + row->length; step++)
            kind = arm64 ? arm64_decode(&cursor, &layout) : x86_decode(&cursor, &layout);
        cr_expect_eq(cursor.address, AT + row->length, "%s", row->text);
        cr_expect_eq(kind, row->kind, "%s", row->text);
        cr_expect(!row->operand || cursor.operand == row->operand, "%s", row->text);
    }
}

Test(jit, x86_instructions_have_their_lengths_and_meanings)
{
    static const struct decoded ROWS[] = {
        {"push r13", CODE("\x41\x55"), JIT_PLAIN, 0},
        {"xchg ax, ax", CODE("\x66\x90"), JIT_PLAIN, 0},
        {"nop dword [rax + rax]", CODE("\x0f\x1f\x44\x00\x00"), JIT_PLAIN, 0},
        {"mov eax, [r12 + 0x20]", CODE("\x41\x8b\x44\x24\x20"), JIT_PLAIN, 0},
        {"lea rax, [rbx + 0xe9]", CODE("\x48\x8d\x83\xe9\x00\x00\x00"), JIT_PLAIN, 0},
        {"sub rcx, 1", CODE("\x48\x83\xe9\x01"), JIT_PLAIN, 0},
        {"test byte [rbx - 8], 8", CODE("\xf6\x43\xf8\x08"), JIT_PLAIN, 0},
        {"not eax", CODE("\xf7\xd0"), JIT_PLAIN, 0},
        {"mov [r13 + 8], rbx", CODE("\x49\x89\x5d\x08"), JIT_PLAIN, 0},
        {"mov [rbp], rax", CODE("\x48\x89\x45\x00"), JIT_PLAIN, 0},
        {"test rsi, ~nil", CODE("\x48\xf7\xc6\xfb\xff\xff\xff"), JIT_TRUTH_TEST, 0},
        {"movabs rdi", CODE("\x48\xbf\x00\xe9\x0f\x84\x00\x00\x00\x00"), JIT_FIRST_ARGUMENT, 0},
        {"pc through r11", CODE("\x49\xbb\x08\x07\x06\x05\x04\x03\x00\x00\x4d\x89\x5d\x00"), JIT_PC_STORE,
         0x30405060708},
        {"pc as an immediate", CODE("\x49\xc7\x45\x00\x08\x07\x06\x05"), JIT_PC_STORE, 0x5060708},
        {"jne", CODE("\x0f\x85\xf0\xff\xff\xff"), JIT_BRANCH, AT + 6 - 16},
        {"jo", CODE("\x0f\x80\x00\x20\x00\x00"), JIT_OVERFLOW, AT + 6 + 0x2000},
        {"jmp", CODE("\xe9\x10\x00\x00\x00"), JIT_JUMP, AT + 5 + 16},
        {"call rax", CODE("\xff\xd0"), JIT_CALL, 0},
        {"jmp [r13 - 8]", CODE("\x41\xff\x65\xf8"), JIT_RETURN, 0},
    };
    expect_decoded(ROWS, G_N_ELEMENTS(ROWS), false);
}

Test(jit, arm64_instructions_have_their_meanings)
{
    static const struct decoded ROWS[] = {
        {"pc through x11", CODE("\x0b\xcf\x8a\xd2\x8b\x46\xa2\xf2\x4b\x55\xd5\xf2\x6b\x02\x00\xf8"), JIT_PC_STORE,
         0xaaaa12345678},
        {"stur x11, [x19, 8]", CODE("\x6b\x82\x00\xf8"), JIT_PLAIN, 0},
        {"movz and movk x0", CODE("\x00\xcf\x8a\xd2\x80\x46\xa2\xf2"), JIT_FIRST_ARGUMENT, 0},
        {"tst x1, ~nil", CODE("\x3f\xf8\x7d\xf2"), JIT_TRUTH_TEST, 0},
        {"tst x1, 7", CODE("\x3f\x08\x40\xf2"), JIT_PLAIN, 0},
        {"b.ne", CODE("\x81\xff\xff\x54"), JIT_BRANCH, AT - 16},
        {"b.vs", CODE("\x06\x02\x00\x54"), JIT_OVERFLOW, AT + 64},
        {"b.vc over b", CODE("\x47\x00\x00\x54\x00\x04\x00\x14"), JIT_OVERFLOW, AT + 4 + 4096},
        {"cbz", CODE("\x01\x01\x00\xb4"), JIT_BRANCH, AT + 32},
        {"b", CODE("\x00\x04\x00\x14"), JIT_JUMP, AT + 4096},
        {"an object's address", CODE("\x4b\x00\x00\x58\x03\x00\x00\x14\x00\x00\x00\x14\xc0\x03\x5f\xd6"), JIT_PLAIN, 0},
        {"bl", CODE("\xfe\xff\xff\x97"), JIT_CALL, 0},
        {"blr x16", CODE("\x00\x02\x3f\xd6"), JIT_CALL, 0},
        {"br x11", CODE("\x60\x01\x1f\xd6"), JIT_RETURN, 0},
        {"ret", CODE("\xc0\x03\x5f\xd6"), JIT_RETURN, 0},
    };
    expect_decoded(ROWS, G_N_ELEMENTS(ROWS), true);
}

#if defined(__x86_64__)
enum {
    AREA_BYTES = 4096,
    CODE_START = 1024,
    OUTLINED_START = 3072,
};

/* A running method on the lines 10 to 13, two words a line, whose stored pc is on line 11. */
static struct {
    struct vm *vm;
    struct observer *observer;
    uint64_t iseq;
    uint64_t area;
    uint64_t code; /* where the next instruction goes */
    uint64_t outlined;
    uint64_t stack;
} jit;

static void start_code(void)
{
    uint8_t nops[AREA_BYTES];
    memset(nops, 0x90, sizeof(nops));
    nops[CODE_START - 1] = 0xc3;
    vm_write(jit.vm, jit.area, nops, sizeof(nops));
    jit.code = jit.area + CODE_START;
    jit.outlined = jit.area + OUTLINED_START;
}

static void start(void)
{
    jit.vm = vm_new("3.4.8", 10);
    jit.iseq = vm_call(jit.vm, vm_class(jit.vm, "A", 0), "run");
    jit.area = vm_allocate(jit.vm, AREA_BYTES);
    jit.stack = (vm_allocate(jit.vm, AREA_BYTES) | 15) + 1;
    jit.observer = observer_new(jit.vm);
    start_code();
}

static void finish(void)
{
    observer_free(jit.observer);
    vm_free(jit.vm);
}

/* An opcode, and an immediate of `width` bytes. Gives where it ends. */
static uint64_t emit(uint64_t *at, const char *opcode, uint64_t immediate, size_t width)
{
    vm_write(jit.vm, *at, opcode, strlen(opcode));
    *at += strlen(opcode);
    vm_write(jit.vm, *at, &immediate, width);
    return *at += width;
}

static uint64_t emit_transfer(uint64_t *at, const char *opcode, uint64_t target)
{
    return emit(at, opcode, target - (*at + strlen(opcode) + 4), 4);
}

static uint64_t emit_work(void)
{
    return emit(&jit.code, "\x48\x81\xe6", 0xffff, 4); /* and rsi, 0xffff */
}

static uint64_t emit_call(void)
{
    return emit_transfer(&jit.code, "\xe8", VM_BIAS + WORD);
}

static uint32_t word_of(uint32_t line)
{
    return (line - 10) * 2;
}

static void emit_guard(uint32_t line)
{
    emit_transfer(&jit.code, "\x0f\x85", jit.outlined);
    emit(&jit.outlined, "\x48\xb8", vm_pc_after(jit.vm, jit.iseq, word_of(line)) - WORD, WORD);
    emit(&jit.outlined, "\x49\x89\x45", 0, 1);
    emit(&jit.outlined, "\x5b\xc3", 0, 0);
}

static void emit_stub(uint32_t line)
{
    uint64_t branch = vm_allocate(jit.vm, 64), target = vm_allocate(jit.vm, 64), stub = vm_allocate(jit.vm, 64);
    vm_put(jit.vm, branch + 3 * sizeof(uint64_t), target);
    vm_put(jit.vm, target + WORD, stub);
    vm_put(jit.vm, stub, jit.iseq);
    vm_put(jit.vm, stub + 2 * sizeof(uint64_t), (uint64_t)word_of(line) << 32 | 5000);
    emit(&jit.outlined, "\x48\xbf", branch, WORD);
    emit_transfer(&jit.outlined, "\xe9", jit.area);
}

/* Of a sample at `ip`, with `return_address` on the machine stack. */
static int line_of_sample(uint64_t ip, uint64_t return_address)
{
    struct walk *walk = jit.observer->walk;
    observer_sample(jit.observer, jit.vm->main.address);
    struct interruption *at = &walk->sample.interruption;
    at->ip = ip;
    at->outside_binary = !walk_in_binary(walk, ip);
    at->registers[X86_EC] = walk->thread.ec;
    at->registers[X86_CFP] = walk->stack.top_frame;
    vm_put(jit.vm, jit.stack + 3 * sizeof(uint64_t), return_address);
    if (may_be_in_jit(walk))
        walk_place_jit_frame(walk, jit.stack);

    const struct ruby_frame *frame = names_frame(jit.observer->names, walk->sample.keys[0]);
    cr_expect_str_eq(frame->name, "A#run");
    return frame->line;
}

Test(jit, code_takes_the_line_of_the_nearer_guard, .init = start, .fini = finish)
{
    emit_guard(12);
    uint64_t early = emit_work();
    emit_work();
    emit_work();
    uint64_t late = emit_work();
    emit_guard(13);
    cr_expect_eq(line_of_sample(early, 0), 12);
    cr_expect_eq(line_of_sample(late, 0), 13);
}

Test(jit, code_around_a_line_without_guards_has_no_line, .init = start, .fini = finish)
{
    emit_guard(11);
    uint64_t between = emit_work();
    emit_guard(13);
    cr_expect_eq(line_of_sample(between, 0), 0);
}

Test(jit, a_c_function_is_on_the_line_of_the_guard_before_its_call, .init = start, .fini = finish)
{
    emit_guard(10);
    emit_transfer(&jit.code, "\x0f\x85", jit.outlined);
    emit_stub(12);
    uint64_t not_a_call = emit_work();
    uint64_t after_call = emit_call();
    emit_guard(13);
    cr_expect_eq(line_of_sample(VM_BIAS + WORD, after_call), 12);
    cr_expect_eq(line_of_sample(VM_BIAS + WORD, not_a_call), 11);
}

Test(jit, a_call_without_guards_does_not_take_the_line_of_the_assignment_before, .init = start, .fini = finish)
{
    emit_guard(11);
    uint64_t after_call = emit_call();
    emit_guard(13);
    cr_expect_eq(line_of_sample(VM_BIAS + WORD, after_call), 0);
}

Test(jit, code_that_is_compiled_further_is_resolved_anew, .init = start, .fini = finish)
{
    uint64_t address = emit_work();
    emit_work();
    uint64_t end = emit_work();
    emit_transfer(&end, "\xe9", jit.outlined);
    emit_stub(13);
    line_of_sample(address, 0);
    emit_guard(13);
    cr_expect_eq(line_of_sample(address, 0), 13);
}

Test(jit, an_address_is_resolved_once_until_its_code_is_replaced, .init = start, .fini = finish)
{
    emit_guard(12);
    uint64_t address = emit_work();
    emit_guard(12);
    cr_expect_eq(line_of_sample(address, 0), 12);
    vm_hide(jit.vm, jit.area + OUTLINED_START, AREA_BYTES - OUTLINED_START);
    cr_expect_eq(line_of_sample(address, 0), 12);

    vm_hide(jit.vm, 0, 0);
    start_code();
    jit.outlined += 64;
    emit_guard(13);
    emit_work();
    emit_guard(13);
    cr_expect_eq(line_of_sample(address, 0), 13);
}

Test(jit, any_bytes_leave_the_method_right_and_the_line_in_it, .init = start, .fini = finish)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 300; round++) {
        start_code();
        for (uint32_t guard = 0; guard < 40; guard++) {
            emit(&jit.code, "", g_rand_int(random), (size_t)g_rand_int_range(random, 0, 5));
            emit_guard(10 + guard % 4);
        }
        int line = line_of_sample(jit.code - (uint64_t)g_rand_int_range(random, 0, 300), 0);
        cr_assert(line == 0 || (line >= 10 && line <= 13), "line %d", line);
    }
}
#endif
