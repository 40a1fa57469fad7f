/* The frames that run Ruby code cut the machine stack into stretches, and the Ruby frames cut the Ruby stack into runs
 * of C methods. Each run has a stretch, in the same order, but a stretch need not have a run: an instruction can call
 * out too. The first stretch is the leaf's. Each other is paired with a run by the function that a method names, which
 * a tail call may have taken off the stack, or else by its file; and only if just one pairing fits. */
#include "native/merge_stacks.h"

#include <string.h>

enum {
    MAX_PAIRS = 256,
    DISPATCH_DEPTH = 2, /* vm_sendish and vm_call_cfunc, which both call through a pointer */
    HIDDEN = UINT16_MAX,
};

/* Of either stack, from the leaf's side. */
struct frame_range {
    uint32_t first;
    uint32_t end;
};

struct merging {
    struct backtrace *backtrace;
    const struct machine_stack *stack;
    bool whole;
    uint16_t owners[UNWIND_MAX_FRAMES]; /* for each machine frame, the Ruby frame that it goes above */
    bool gaps[SAMPLE_MAX_KEYS];         /* for each Ruby frame, whether one goes above it */
};

static const struct ruby_frame *method_at(const struct merging *merging, uint32_t index)
{
    return merging->backtrace->entries[index].frame;
}

static struct frame_range run_from(const struct backtrace *backtrace, uint32_t first)
{
    struct frame_range run = {first, first};
    while (run.end < backtrace->count && backtrace->entries[run.end].frame->function)
        run.end++;
    return run;
}

static struct frame_range stretch_from(const struct machine_stack *stack, uint32_t first)
{
    struct frame_range stretch = {first, first};
    while (stretch.end < stack->count && !stack->frames[stretch.end].runs_ruby)
        stretch.end++;
    return stretch;
}

static bool has_extension(const struct backtrace *backtrace, struct frame_range run)
{
    for (uint32_t index = run.first; index < run.end; index++)
        if (backtrace->entries[index].frame->kind == FRAME_KIND_EXTENSION)
            return true;
    return false;
}

static bool leaves_vm(const struct machine_stack *stack, struct frame_range stretch)
{
    for (uint32_t index = stretch.first; index < stretch.end; index++)
        if (!stack->frames[index].in_vm)
            return true;
    return false;
}

/* How many frames are the innermost fiber's. Its resumers have other machine stacks, which are not copied. */
static uint32_t frames_of_fiber(const struct backtrace *backtrace)
{
    static const char *const RESUMING[] = {
        "Fiber#resume",           "Fiber#raise", "Enumerator#next", "Enumerator#peek", "Enumerator#next_values",
        "Enumerator#peek_values", NULL};
    uint32_t count = 1;
    while (count < backtrace->count && !(backtrace->entries[count].frame->kind == FRAME_KIND_CORE &&
                                         g_strv_contains(RESUMING, backtrace->entries[count].frame->name)))
        count++;
    return count;
}

bool merge_stacks_needs_root(const struct backtrace *backtrace)
{
    uint32_t top = run_from(backtrace, 0).end;
    uint32_t end = frames_of_fiber(backtrace);
    return top >= end || has_extension(backtrace, (struct frame_range){top, end});
}

enum match {
    NO_MATCH,
    SAME_FILE,
    SAME_FUNCTION,
};

static enum match match_of(const struct machine_frame *frame, const struct ruby_frame *method)
{
    if (method->function < frame->region->start || method->function >= frame->region->end)
        return NO_MATCH;
    if (method->function - frame->bias == frame->site->function->start)
        return SAME_FUNCTION;
    return frame->in_vm ? NO_MATCH : SAME_FILE;
}

static enum match best_match(const struct merging *merging, struct frame_range stretch, struct frame_range run)
{
    enum match best = NO_MATCH;
    for (uint32_t method = run.first; method < run.end; method++) {
        for (uint32_t index = stretch.first; index < stretch.end && best != SAME_FUNCTION; index++) {
            const struct machine_frame *frame = &merging->stack->frames[index];
            /* FFI makes its methods' functions at run time, so they are in no file. */
            enum match match = !frame->in_vm && !method_at(merging, method)->file[0]
                                   ? SAME_FILE
                                   : match_of(frame, method_at(merging, method));
            best = MAX(best, match);
        }
    }
    return best;
}

static void mark_gap(struct merging *merging, uint32_t method)
{
    merging->gaps[method] = true;
    merging->whole = false;
}

static struct code_site *vm_site(const struct machine_stack *stack, uint32_t index)
{
    return index < stack->count && stack->frames[index].in_vm ? stack->frames[index].site : NULL;
}

/* The frame at `index` called a C method's function, so its site is where the VM calls methods. Up to DISPATCH_DEPTH
 * unnamed functions from there, each calling through a pointer, get ROLE_DISPATCH, for want of symbols. */
static void learn_from_caller(const struct machine_stack *stack, uint32_t index)
{
    struct code_site *site = vm_site(stack, index);
    if (!site || !site->calls_indirectly || site->calls_methods)
        return;
    site->calls_methods = true;
    for (uint32_t depth = 0; depth < DISPATCH_DEPTH && site && site->calls_indirectly;
         depth++, site = vm_site(stack, ++index))
        if (!site->function->named && site->function->role == ROLE_OTHER)
            site->function->role = ROLE_DISPATCH;
}

/* Going up from the root with `current` entered, gives the method that the frame at `index` is in. */
static uint32_t method_entered(const struct merging *merging, uint32_t index, struct frame_range run, uint32_t current)
{
    const struct machine_frame *frame = &merging->stack->frames[index];
    const struct code_site *caller = vm_site(merging->stack, index + 1);
    if (current == run.first)
        return current;
    if (caller && caller->calls_methods)
        return current - 1;

    bool in_current = current < run.end && match_of(frame, method_at(merging, current)) != NO_MATCH;
    bool by_pointer = !caller || caller->calls_indirectly;
    for (uint32_t method = current; method-- > run.first;) {
        enum match match = match_of(frame, method_at(merging, method));
        if (match == SAME_FUNCTION && by_pointer &&
            (!in_current || vm_site(merging->stack, index + 1) ||
             method_at(merging, method)->kind != FRAME_KIND_EXTENSION)) {
            learn_from_caller(merging->stack, index + 1);
            return method;
        }
        if (match == SAME_FILE && !in_current)
            return method;
    }
    return current;
}

/* Divides a stretch among the methods of its run, and gives the last that was entered. */
static uint32_t assign_stretch(struct merging *merging, struct frame_range stretch, struct frame_range run)
{
    uint32_t current = run.end;
    for (uint32_t index = stretch.end; index-- > stretch.first;) {
        current = method_entered(merging, index, run, current);
        merging->owners[index] = current < merging->backtrace->count ? (uint16_t)current : HIDDEN;
    }
    return current;
}

static bool is_dispatch(const struct machine_frame *frame)
{
    return frame->runs_ruby || (frame->in_vm && frame->site->function->role != ROLE_OTHER);
}

static void set_owner(struct merging *merging, struct frame_range stretch, uint16_t owner)
{
    for (uint32_t index = stretch.first; index < stretch.end; index++)
        merging->owners[index] = owner;
}

/* For a stripped Ruby whose dispatch has not been learnt yet. */
static void hide_likely_dispatch(struct merging *merging, struct frame_range stretch)
{
    for (uint32_t index = stretch.end; index-- > 1 && stretch.end - index <= DISPATCH_DEPTH;) {
        const struct code_site *site = vm_site(merging->stack, index);
        if (!site || !site->calls_indirectly || site->function->named)
            break;
        merging->owners[index] = HIDDEN;
    }
}

static void assign_leaf(struct merging *merging, struct frame_range stretch, struct frame_range run)
{
    uint32_t reached = assign_stretch(merging, stretch, run);
    if (reached == 0)
        return;
    /* The leaf's function has not been called yet, or made a tail call. Its frames are those past the dispatch. */
    struct frame_range past = {0, 0};
    while (past.end < stretch.end && !is_dispatch(&merging->stack->frames[past.end]))
        past.end++;
    bool bounded = past.end == 0 || (past.end < stretch.end && merging->owners[past.end] == merging->owners[0]);
    if (bounded || run.end == 1) {
        set_owner(merging, past, 0);
        if (!bounded && reached == run.end)
            hide_likely_dispatch(merging, past);
    } else {
        set_owner(merging, past, HIDDEN);
        mark_gap(merging, 0);
    }
}

/* Gives whether the stretch is the leaf's. For a moment, a block or a method that C has called is on the Ruby stack
 * while nothing runs it yet, and the stretch is still that of the C method below. */
static bool place_leaf(struct merging *merging, struct frame_range stretch, struct frame_range run)
{
    enum match below = run.end == 0 ? best_match(merging, stretch, run_from(merging->backtrace, 1)) : NO_MATCH;
    if (below == NO_MATCH || (below == SAME_FILE && !method_at(merging, 1)->file[0]))
        assign_leaf(merging, stretch, run);
    else if (below == SAME_FILE)
        mark_gap(merging, 0);
    return below != SAME_FUNCTION;
}

struct pairing {
    uint32_t run_count;
    uint32_t stretch_count;
    bool stray; /* some frames from outside the VM have no run */
    struct frame_range runs[MAX_PAIRS];
    struct frame_range stretches[MAX_PAIRS];
    enum match wanted[MAX_PAIRS]; /* the best that each stretch has with any run */
};

static void list_runs(struct merging *merging, struct pairing *pairing, uint32_t first)
{
    for (struct frame_range run; first < merging->backtrace->count; first = run.end + 1) {
        run = run_from(merging->backtrace, first);
        if (!has_extension(merging->backtrace, run))
            continue;
        if (pairing->run_count < MAX_PAIRS)
            pairing->runs[pairing->run_count++] = run;
        else
            mark_gap(merging, run.first);
    }
}

static void list_stretches(const struct merging *merging, struct pairing *pairing, uint32_t first)
{
    const struct machine_stack *stack = merging->stack;
    for (struct frame_range stretch; first < stack->count; first = stretch.end + 1) {
        stretch = stretch_from(stack, first);
        /* The last one is what started the VM or the thread, unless a C method is the root. */
        bool is_last = stretch.end == stack->count;
        if (!leaves_vm(stack, stretch) ||
            (is_last && !(stack->whole && method_at(merging, merging->backtrace->count - 1)->function)))
            continue;
        enum match best = NO_MATCH;
        for (uint32_t run = 0; run < pairing->run_count && best != SAME_FUNCTION; run++) {
            enum match match = best_match(merging, stretch, pairing->runs[run]);
            best = MAX(best, match);
        }
        if (best == NO_MATCH || pairing->stretch_count == MAX_PAIRS) {
            pairing->stray |= !is_last;
            continue;
        }
        pairing->wanted[pairing->stretch_count] = best;
        pairing->stretches[pairing->stretch_count++] = stretch;
    }
}

/* Gives each stretch the first run that fits, starting from one end. False if some stretch is left over. */
static bool pair_greedily(const struct merging *merging, const struct pairing *pairing, bool from_root,
                          uint32_t runs[MAX_PAIRS])
{
    uint32_t paired = 0;
    for (uint32_t tried = 0; tried < pairing->run_count && paired < pairing->stretch_count; tried++) {
        uint32_t run = from_root ? pairing->run_count - 1 - tried : tried;
        uint32_t stretch = from_root ? pairing->stretch_count - 1 - paired : paired;
        if (best_match(merging, pairing->stretches[stretch], pairing->runs[run]) == pairing->wanted[stretch]) {
            runs[stretch] = run;
            paired++;
        }
    }
    return paired == pairing->stretch_count;
}

static void place_callers(struct merging *merging, uint32_t first_frame, uint32_t first_method)
{
    struct pairing pairing;
    pairing.run_count = pairing.stretch_count = 0;
    pairing.stray = false;
    list_runs(merging, &pairing, first_method);
    list_stretches(merging, &pairing, first_frame);

    uint32_t earliest[MAX_PAIRS];
    uint32_t latest[MAX_PAIRS];
    bool placed[MAX_PAIRS] = {false};
    bool fits = pair_greedily(merging, &pairing, false, earliest) && pair_greedily(merging, &pairing, true, latest);
    bool doubtful = !fits || pairing.stray || !merging->stack->whole;
    for (uint32_t stretch = 0; fits && stretch < pairing.stretch_count; stretch++) {
        if (earliest[stretch] != latest[stretch]) {
            doubtful = true;
            continue;
        }
        assign_stretch(merging, pairing.stretches[stretch], pairing.runs[earliest[stretch]]);
        placed[earliest[stretch]] = true;
    }
    /* When all frames have found their place, a method without any has left none, by a tail call. */
    for (uint32_t run = 0; doubtful && run < pairing.run_count; run++)
        for (uint32_t method = pairing.runs[run].first; !placed[run] && method < pairing.runs[run].end; method++)
            if (method_at(merging, method)->kind == FRAME_KIND_EXTENSION)
                mark_gap(merging, method);
}

static void place(struct merging *merging)
{
    const struct machine_stack *stack = merging->stack;
    struct frame_range run = run_from(merging->backtrace, 0);
    struct frame_range stretch = stretch_from(stack, 0);
    bool only_c = run.end == merging->backtrace->count;
    bool is_leafs = true;
    if (stretch.end < stack->count || (only_c && stack->whole)) {
        is_leafs = place_leaf(merging, stretch, run);
    } else {
        /* The interpreter was not reached. If it could have been passed unseen, the frames may be anyone's. */
        set_owner(merging, stretch, stack->knows_loop && !stack->whole ? 0 : HIDDEN);
        mark_gap(merging, 0);
    }
    if (only_c || !merge_stacks_needs_root(merging->backtrace))
        return;
    /* With the interpreter on top and a C method for a leaf, a block has just ended, and that method is a caller. */
    place_callers(merging, is_leafs ? stretch.end : 0, stretch.end == 0 ? 0 : run.end);
}

static void place_in_fiber(struct merging *merging)
{
    struct backtrace *backtrace = merging->backtrace;
    uint32_t count = backtrace->count;
    backtrace->count = frames_of_fiber(backtrace);
    place(merging);
    for (uint32_t method = backtrace->count; method < count; method++)
        if (method_at(merging, method)->kind == FRAME_KIND_EXTENSION)
            mark_gap(merging, method);
    backtrace->count = count;
}

static bool is_shown(const struct merging *merging, uint32_t index)
{
    const struct machine_frame *frame = &merging->stack->frames[index];
    uint16_t owner = merging->owners[index];
    return owner != HIDDEN && (!frame->in_vm || (owner == 0 && !is_dispatch(frame)));
}

/* Keeps to the limit at the cost of the frames nearest the root, and gives how many entries are to be added. */
static uint32_t count_additions(struct merging *merging)
{
    uint32_t count = 0;
    for (uint32_t index = 0; index < merging->stack->count; index++) {
        bool shown = is_shown(merging, index);
        if (shown && count == MAX_MERGED_FRAMES / 2)
            mark_gap(merging, merging->owners[index]);
        if (shown && count < MAX_MERGED_FRAMES / 2)
            count++;
        else
            merging->owners[index] = HIDDEN;
    }
    for (uint32_t method = 0; !merging->whole && method < merging->backtrace->count; method++) {
        merging->gaps[method] &= count < MAX_MERGED_FRAMES;
        count += merging->gaps[method];
    }
    return count;
}

/* In place, from the root up. */
static void merge(struct merging *merging, struct ruby_frame *gap)
{
    struct backtrace_entry *entries = merging->backtrace->entries;
    uint32_t method = merging->backtrace->count;
    uint32_t to = merging->backtrace->count += count_additions(merging);
    for (uint32_t index = merging->stack->count; to > method;) {
        entries[--to] = entries[--method];
        if (merging->gaps[method])
            entries[--to] = (struct backtrace_entry){gap, gap};
        for (; index > 0 && merging->owners[index - 1] >= method; index--) {
            if (merging->owners[index - 1] == HIDDEN)
                continue;
            /* An address is kept where pprof could name it, and at the leaf, where it is the hot instruction's. */
            struct code_site *site = merging->stack->frames[index - 1].site;
            struct ruby_frame *frame = index > 1 && site->function->named ? &site->function->frame : &site->frame;
            entries[--to] = (struct backtrace_entry){frame, frame};
        }
    }
}

bool merge_stacks(struct backtrace *backtrace, bool has_ruby, const struct machine_stack *stack, struct ruby_frame *gap)
{
    struct merging merging;
    merging.backtrace = backtrace;
    merging.stack = stack;
    merging.whole = true;
    memset(merging.gaps, false, backtrace->count);
    set_owner(&merging, (struct frame_range){0, stack->count}, has_ruby ? HIDDEN : 0);
    if (has_ruby)
        place_in_fiber(&merging);
    else if (!stack->whole)
        mark_gap(&merging, 0);
    merge(&merging, gap);
    return merging.whole;
}
