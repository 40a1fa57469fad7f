#include "ruby/symbols/half_push.h"

#include "walk/frames/environment.h"

#include <string.h>

enum {
    MAX_PATHS = 8,
    MAX_INSTRUCTIONS = 160, /* over all paths; a push takes about 30 */
};

struct path {
    struct machine machine;
    uint64_t ip;
};

struct search {
    const struct ruby_binary *binary;
    const struct interruption *interruption;
    struct path waiting[MAX_PATHS];
    size_t waiting_count;
    uint64_t branches[MAX_INSTRUCTIONS]; /* met already, so that a loop is gone round once */
    size_t branch_count;
    size_t instruction_count;
};

static bool overlaps(uint64_t address, uint64_t size, uint64_t other, uint64_t other_size)
{
    return address < other + other_size && other < address + size;
}

/* A running frame's pc and sp are written all the time, but its iseq, its ep and its environment's last three words
 * hardly ever. */
static bool fills_in_top_frame(const struct search *search, const struct machine *machine,
                               const struct instruction *store)
{
    const struct ruby_layout *layout = &search->binary->build.layout;
    const struct interruption *at = search->interruption;
    uint64_t address;
    return machine_operand(machine, store, &address) &&
           (overlaps(address, store->width, at->top_frame + layout->frame_iseq, WORD) ||
            overlaps(address, store->width, at->top_frame + layout->frame_ep, WORD) ||
            overlaps(address, store->width, environment_start(at->top_ep), sizeof(struct environment)));
}

/* Queues a branch's other path. False if the branch was met before, or no push of this Ruby spans one. */
static bool note_branch(struct search *search, const struct path *path, uint64_t target)
{
    if (!search->binary->build.layout.pushes_early)
        return false;
    for (size_t index = 0; index < search->branch_count; index++)
        if (search->branches[index] == path->ip)
            return false;
    search->branches[search->branch_count++] = path->ip;
    if (search->waiting_count < MAX_PATHS)
        search->waiting[search->waiting_count++] = (struct path){path->machine, target};
    return true;
}

static bool fetch(const struct search *search, const struct path *path, struct instruction *instruction)
{
    const struct interruption *at = search->interruption;
    if (!at->outside_binary)
        return code_skim(search->binary->code, path->ip, instruction);
    uint64_t offset = path->ip + path->machine.bias - at->ip;
    return offset < sizeof(at->code) &&
           code_skim_bytes(search->binary->code, at->code + offset, sizeof(at->code) - offset, path->ip, instruction);
}

/* Ruby 3.1's YJIT moves the VM's frame pointer in place, and then reads it to fill in the frame. */
static void step(const struct search *search, struct machine *machine, const struct instruction *instruction)
{
    const struct interruption *at = search->interruption;
    uint64_t address;
    bool loads_top_frame = at->outside_binary && instruction->effect == EFFECT_LOAD &&
                           machine_operand(machine, instruction, &address) && address == at->top_frame_pointer;
    machine_step(machine, instruction);
    if (loads_top_frame)
        machine_set(machine, instruction->value, at->top_frame);
}

/* Follows one path until it leaves the function, or dispatches the next VM instruction. */
static bool follow(struct search *search, struct path path)
{
    struct instruction instruction;
    while (search->instruction_count++ < MAX_INSTRUCTIONS && fetch(search, &path, &instruction)) {
        bool direct = instruction.base == REGISTER_BIAS && !instruction.indirect;
        path.ip += instruction.length;
        if (instruction.effect == EFFECT_STORE && fills_in_top_frame(search, &path.machine, &instruction))
            return true;
        if (instruction.effect < EFFECT_CALL)
            step(search, &path.machine, &instruction);
        else if (instruction.effect == EFFECT_JUMP && direct)
            path.ip = (uint64_t)instruction.offset;
        else if (instruction.effect != EFFECT_BRANCH || !direct ||
                 !note_branch(search, &path, (uint64_t)instruction.offset))
            return false;
    }
    /* Without the code, the frame cannot be trusted. */
    return code_went_unanswered(search->binary->code);
}

/* Code that is pushing a frame holds its address, or its caller's. Most other code does not. */
static bool holds_top_frame(const struct ruby_binary *binary, const struct interruption *interruption)
{
    for (size_t number = 0; number < GENERAL_REGISTERS; number++)
        if (interruption->registers[number] - interruption->top_frame <= binary->build.layout.frame_size)
            return true;
    return false;
}

bool top_frame_is_half_pushed(const struct ruby_binary *binary, uint64_t bias, const struct interruption *interruption)
{
    if (!interruption->ip || (interruption->outside_binary && !binary->build.layout.jit_pushes_early) ||
        !holds_top_frame(binary, interruption))
        return false;

    struct search search = {.binary = binary, .interruption = interruption, .waiting_count = 1};
    struct path *first = &search.waiting[0];
    first->ip = interruption->ip - bias;
    first->machine = (struct machine){.bias = bias, .known = (1U << GENERAL_REGISTERS) - 1};
    memcpy(first->machine.values, interruption->registers, sizeof(interruption->registers));

    while (search.waiting_count > 0)
        if (follow(&search, search.waiting[--search.waiting_count]))
            return true;
    return false;
}
