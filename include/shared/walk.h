/* The stack walker's state and steps. The same source runs in the kernel, as BPF, and in user space, as plain C.
 *
 * Linux 5.10 has no bpf_loop, and its verifier follows every path through a loop. But it checks a global function
 * only once, whoever calls it, so each step here is one, and long loops are nests of them. A global function may
 * take only numbers, so the state is passed by a walk_ref: an index into a map in BPF, and a pointer in C.
 * Calls may nest only eight deep, which the path from a program to a class's name uses up.
 *
 * The target's memory is untrusted: every loop has a constant bound, and every index into a buffer is masked. */
#pragma once

#include "shared/heap.h"
#include "shared/label_program.h"
#include "shared/layout.h"
#include "shared/records.h"

enum {
    WALK_CHUNK_FRAMES = 64,    /* control frames in one read */
    WALK_MAX_FRAME_SIZE = 128, /* bytes; Ruby's have been 48 to 64 */
    WALK_WINDOW_BYTES = 4096,  /* of the value stack in one read */
    WALK_KNOWN_BLOCKS = 32,
    WALK_STRUCT_BYTES = 1024,    /* of a thread or an iseq's body in one read */
    WALK_EC_BYTES = 128,         /* of an execution context */
    WALK_GC_COUNTER_BYTES = 256, /* of the collector's counters */
    WALK_DEFINITION_BYTES = 64,  /* of a method definition */
    WALK_TABLE_BYTES = 128,      /* of an st_table */
    WALK_SLOT_BYTES = 40,        /* the smallest slot until Ruby 4.0; it holds all that is read of an object */
    WALK_SMALLEST_SLOT_BYTES = 32,
    WALK_MAX_OBJSPACES = 1024,
    WALK_MAX_THREADS = 16384, /* searched for the one that is running */
    SYMBOLS_A_CHUNK = 512,    /* a macro in Ruby, so not in DWARF; the live check covers it */
    WALK_MAX_RACTORS = 256,
    WALK_MAX_RESUMERS = 32, /* fibers that a stack goes on through */
    WALK_MAX_NESTING = 128, /* blocks and evals inside one method */
    FRAME_CACHE_BUCKETS = 1 << 16,
    FRAME_CACHE_WAYS = 4,
    WALK_RECENT_PAIRS = 512,
    WALK_NEAR_ENTRIES = 128,
    WALK_RULED_FRAMES = 16, /* of one stack, that have label rules */
    WALK_HOT_SETS = 2048,
    WALK_HOT_TABLES = 8,
    WALK_ANONYMOUS_OWNERS = 4,
    WALK_JIT_CODE_BYTES = 256,  /* of a JIT's machine code in one read */
    WALK_JIT_STACK_BYTES = 256, /* of the machine stack, searched for a return address in that code */
    WALK_JIT_RECORD_BYTES = 64,
    WALK_JIT_EVENTS = 16,
    WALK_JIT_PROCESSES = 256,
    PC_UNKNOWN = 1, /* in no iseq, so a frame with it has no line */
};

struct cache_entry {
    uint64_t key;
    uint64_t value;
};

/* One cache line of the frame cache, which maps a key to the epoch in which it was described, or to a thread. */
struct cache_bucket {
    struct cache_entry ways[FRAME_CACHE_WAYS];
};

/* In front of the frame cache: the keys that are in use. That cache is spread over a thousand pages, and with a cold
 * TLB each page costs more than the rest of a frame does; this takes 16. Processes are spread over several such tables.
 * An entry is two 32-bit tags: the low one of a key and its epoch, and the high one of the key and its stamp. */
struct hot_table {
    uint64_t sets[WALK_HOT_SETS][FRAME_CACHE_WAYS];
};

/* The three words at the end of an environment. Their order is the same in every Ruby. */
struct environment {
    uint64_t method_entry; /* or a cref, an svar or false */
    uint64_t outer;        /* the tagged address of the enclosing environment, unless this one is local */
    uint64_t flags;
};

/* From a method entry and its definition. */
struct method {
    uint64_t flags;
    uint64_t owner;
    uint64_t id;
    uint64_t function; /* 0 unless it is in C */
    uint64_t unread;   /* it is paged out, and none of this is known */
    uint64_t stamp;    /* 0 if there is none: see bpf/walk/frames/methods.c */
};

/* What must be done before user space can name a key. */
enum key_need {
    NEED_NOTHING,
    NEED_DESCRIPTION,
    NEED_OWNER_CHECK, /* a description, if its anonymous owner has been named since */
};

/* A search through the names of a shape or a table. */
struct name_search {
    uint32_t kind;
    uint32_t item_size;
    uint64_t items;
    uint64_t next; /* an index */
    uint64_t end;
    uint64_t item; /* the address of the one that was passed last */
};

/* A place in a JIT's machine code: see bpf/walk/jit/jit.h. */
struct jit_cursor {
    uint64_t address;
    uint64_t limit;
    uint64_t start;         /* of the last instruction */
    uint64_t operand;       /* the last instruction's target, or the pc that it stores */
    uint64_t constant;      /* the last that was loaded into a register */
    uint64_t argument;      /* the last that was loaded as a first argument */
    uint32_t kind;          /* of the last instruction */
    uint32_t in_zjit_frame; /* the pc that it stores is in a zjit_jit_frame */
    uint64_t copy_start;
    uint8_t copy[WALK_JIT_CODE_BYTES + 8];
};

/* A call, a branch, a jump or a store of the pc. */
struct jit_event {
    uint64_t operand;
    uint32_t kind;
    uint32_t distance; /* bytes from its end to the address that is being resolved */
};

enum jit_side {
    JIT_BEHIND,
    JIT_AHEAD,
    JIT_SIDES
};

/* What shows that a mark belongs to another Ruby operation than the address does. */
enum jit_cut {
    CUT_BY_CONDITION = 1 << 0,
    CUT_BY_ARITHMETIC = 1 << 1,
    CUT_BY_GUARD = 1 << 2, /* one whose position could not be read */
};

/* The nearest place, on one side of an address, where the code names a pc: see bpf/walk/jit/marks.c. */
struct jit_mark {
    uint64_t pc;       /* 0 if there is none in this iseq */
    uint64_t distance; /* in bytes of machine code */
    uint64_t stub;     /* YJIT's record of the nearest guard that has no side exit, if that comes first */
    uint64_t stub_distance;
    uint32_t cuts; /* enum jit_cut */
    uint32_t stub_cuts;
    uint32_t calls; /* between it and the address */
    uint32_t stub_calls;
    uint32_t is_store; /* and no guard */
    uint32_t foreign;  /* it names a pc of another iseq */
};

/* Whether a process has been seen to run a JIT's code: see bpf/walk/jit/top_frame.c. */
struct jit_use {
    uint16_t tag;
    uint16_t samples;
};

struct jit_search {
    uint32_t searches_stack; /* in this sample */
    struct jit_use uses[WALK_JIT_PROCESSES];
    struct jit_cursor cursor;
    struct jit_mark marks[JIT_SIDES];
    struct jit_event events[WALK_JIT_EVENTS]; /* the last ones before the address, as a ring */
    uint32_t event_count;
    uint32_t follows_call;
    uint32_t may_be_unfinished; /* the code ahead leads to a stub */
    uint64_t ahead;             /* where the search on that side goes on */
    uint64_t until_turn;
    uint64_t stub_pc;
    uint8_t record[WALK_JIT_RECORD_BYTES + 8];
    uint8_t stack[WALK_JIT_STACK_BYTES + 8];
};

/* A place in the lists of threads, of which each Ractor has one. Before Ruby 3.0 the VM has the only one. */
struct thread_list {
    uint64_t ractor; /* its node in the VM's list */
    uint64_t head;
    uint64_t next;
    uint32_t link;  /* the offset, in a node, of the pointer that is followed */
    uint32_t taken; /* of this Ractor's threads */
    uint32_t items_left;
    uint32_t broken; /* threads were missed: a link could not be read, or there were too many items */
};

enum list_item {
    LIST_END,
    LIST_RACTOR, /* its threads follow */
    LIST_THREAD, /* which is now loaded */
    LIST_DEAD_THREAD,
};

/* Kept by the BPF program that is using the walk. */
struct walk_owner {
    uint32_t busy;         /* a program that can be preempted is using it */
    uint32_t build_tag;    /* which build was copied in */
    uint64_t last_send_ns; /* a sample cannot hold the cost of its own sending, so the next one does */
};

/* Set by walk_open. */
struct vm_state {
    uint64_t address;
    uint64_t old_epoch;
    uint64_t young_epoch;
    struct gc_counts collections; /* as the VM counts them, from their start */
    uint64_t objspace;
    uint64_t gc_flags;
};

/* Set by walk_load_thread. */
struct loaded_thread {
    uint64_t address;
    uint64_t ec;
    uint64_t fiber; /* these two are from the ec, and set by walk_stack */
    uint64_t locals;
    uint8_t copy[WALK_STRUCT_BYTES + 8];
};

/* One fiber's VM stack. */
struct frame_span {
    uint64_t start; /* where the values begin */
    uint64_t top_frame;
    uint64_t end_frame;
    uint64_t count; /* of control frames; only for a resumer */
};

/* The fibers that a stack goes on through, innermost first: see bpf/walk/threads/fibers.c. */
struct resumers {
    uint64_t frames_left; /* in those that have not been entered */
    uint32_t count;
    uint32_t entered;
    uint32_t first_task; /* how many come before the first fiber that may be a scheduler's task */
    uint32_t last_key;   /* KEY_NONE, or what stands for the rest of a chain that could not be followed */
    struct frame_span spans[WALK_MAX_RESUMERS];
};

struct stack_walk {
    uint64_t start; /* these two are of the innermost fiber's VM stack */
    uint64_t top_frame;
    uint64_t values_start; /* and these four of the one that is being walked */
    uint64_t values_end;
    uint64_t next_frame;
    uint64_t end_frame;
    uint64_t chunk_start; /* of the control frames that are in `frames` */
    uint64_t chunk_end;
    uint64_t window_start; /* of the values that are in `window` */
    uint64_t window_end;
    struct frame_identity top; /* of keys[0]; its iseq is 0 unless that is the top control frame, and Ruby code */
    uint32_t failures;         /* of descriptions */
    struct resumers resumers;
    /* In front of the hot table: the tags of the frames that were found last, two to a word. It is small enough to be
     * fetched whole. */
    uint64_t recent[WALK_RECENT_PAIRS];
    uint8_t window[WALK_WINDOW_BYTES + sizeof(struct environment)];
    uint8_t frames[WALK_CHUNK_FRAMES * WALK_MAX_FRAME_SIZE + 8];
};

/* Of the key that was just made, and its description. */
struct frame_naming {
    uint32_t need;         /* enum key_need */
    uint32_t in_eval;      /* the code is no part of its method's */
    uint32_t may_get_name; /* its owner is a class or a module without a name */
    uint32_t rule;         /* its method's number in the label program, or 0 */
};

/* A class or a module without a name, and a word of it that changes when it gets one. */
struct anonymous_owner {
    uint64_t key; /* of its address, and the epoch of a method entry that keeps it alive */
    uint64_t address;
    uint64_t word;
};

/* Of the object whose ivars are being read. */
struct object_fields {
    uint64_t class;
    uint64_t values;
    uint64_t count;
    uint64_t slot; /* the address of the ivar that was read, or 0 if it is in a table */
};

struct request_search {
    uint64_t locals_key; /* of the fiber-locals' names; 0 if none of them is a tracer's */
    uint64_t fiber;      /* the running one's object; 0 if it has no ivars */
    uint64_t found;      /* the request's address, with its tracer in the low bits */
    uint64_t contexts;   /* OpenTelemetry's, if they are in a fiber-local */
    uint64_t has_tracer;
    struct name_search locals; /* kept here while an object is searched */
    struct wide_id id;         /* the last that was read */
    struct request request;    /* likewise */
    struct request_mark mark;  /* where the tracer keeps `marked` while the request lasts */
    uint64_t marked;
};

/* A frame whose method has label rules. */
struct ruled_frame {
    uint64_t address;
    uint64_t ep;
    uint64_t iseq;
    uint64_t self;
    uint32_t method;
};

/* A part of a label's value. */
struct label_piece {
    uint64_t value;      /* an object, or the bytes of a fixed text */
    uint32_t text_bytes; /* 0 for an object */
};

/* See bpf/walk/objects/hashes.c. */
struct hash_search {
    uint64_t entries;
    uint64_t count;
    uint32_t entry_size;
    uint32_t key_offset;
    uint64_t question; /* the last that was asked, as a key */
    uint64_t answer;
    uint64_t learnt;    /* the entries whose new keys were read last */
    uint64_t key_hash;  /* of the entry that was passed last */
    uint64_t chunk_key; /* of the loaded chunk's hashes */
    uint32_t chunk;     /* the next to load */
    uint32_t left;      /* in the loaded one */
};

/* See bpf/walk/labels/. */
struct label_search {
    uint64_t processes;   /* a bit, by its salt, for each process that has had a frame with rules */
    uint32_t frame_count; /* of the last stack, which may be more than `frames` holds */
    uint32_t turn;
    uint32_t slot; /* of the unnamed request that was tried last */
    /* Of one sample. */
    struct {
        uint32_t kind; /* of its request, which a frame of this method began */
        uint32_t method;
        uint32_t late; /* the steps are being run for an earlier sample */
        uint32_t after_gc;
        uint64_t attempt; /* the last at a name, so that it is not made again on the same object */
    } pass;
    /* Of one run of steps. */
    struct ruled_frame frame;
    uint32_t step;
    uint32_t on_failure;
    uint32_t may_name;
    uint32_t label;
    uint32_t piece_count;
    uint64_t steps_hash;
    uint64_t start_value; /* of the variable that the start's path begins at, once it has been read */
    uint64_t value;       /* where the path has come to */
    uint64_t flags;       /* of that object, if the last step has read them; else 0 */
    uint64_t holder;      /* the address of its first value */
    uint64_t word;        /* of the next step, and what was found for it if that is a search */
    uint64_t searched;
    uint64_t key;
    struct label_piece pieces[LABEL_MAX_PIECES];
    struct ruled_frame frames[WALK_RULED_FRAMES];
};

/* For allocations, and the tracked objects. */
struct heap_scan {
    struct gc_counts marked;
    struct object_counts objects;
    struct allocation_pace pace;
    struct object_record object;
    uint64_t slot;
    uint64_t buffer;      /* of the object that was last measured, if it has one of its own; else 0 */
    uint64_t shared_root; /* or the object whose buffer it shares */
    uint64_t owner;       /* set by walk_buffer_bytes */
    uint32_t pending_index;
    uint32_t cursor;

    /* Where each Ractor has an object space. */
    uint64_t next_ractor; /* these two are for walk_next_objspace */
    uint64_t next_zombie;
    uint64_t swept_objspace; /* 0 if the collection is of them all */
    uint64_t space_used_ns;
    uint32_t space; /* the present one's entry in the `spaces` map */
};

/* Memory with the size and alignment of a heap page. It has no slots if it is not one. */
struct known_block {
    uint64_t address;
    uint16_t first_slot; /* its offset */
    uint16_t slot_bytes;
    uint32_t slots;
};

struct gvl_scan {
    struct queue_record queue;
    uint64_t holder;        /* whose queue it is */
    uint32_t backfills_due; /* in it: waits that have no stack yet */
};

/* The small parts come first, so that a sample touches few cache lines, and of those the most used, since x86-64 has
 * shorter instructions for the first 128 bytes. Each buffer has a word to spare, so that a
 * masked offset is always within it. */
struct walk {
    uint32_t items_searched; /* names and scopes, for this stack or this search for a request */
    uint32_t faults;         /* not 0 once a read has failed; whoever cares clears it first */
    struct vm_state vm;

    /* Set by the caller. */
    uint64_t salt; /* makes keys differ between images */
    uint64_t bias;
    uint32_t max_frames;
    uint32_t tracers; /* enum tracers */
    struct ruby_build build;
    struct walk_owner owner;

    uint32_t dropped; /* a description did not fit in the ring buffer */
    uint64_t cursor;  /* the scratch word of loops */
    uint64_t sought_thread_pointer;
    struct environment environment;
    struct frame_identity frame;
    struct method method; /* of `frame`, once it has missed the hot table */
    struct frame_naming naming;
    struct anonymous_owner anonymous[WALK_ANONYMOUS_OWNERS];
    struct request_search tracing;
    struct name_search names;
    _Alignas(uint64_t) uint8_t table_copy[WALK_TABLE_BYTES + 8];
    struct object_fields fields;
    struct thread_list list;
    struct heap_scan heap;
    struct hash_search hash;
    struct label_search labels;
    struct cache_entry near[WALK_NEAR_ENTRIES]; /* see bpf/walk/frame_cache.h */
    struct loaded_thread thread;
    _Alignas(uint64_t) uint8_t body_copy[WALK_STRUCT_BYTES + 8];
    struct stack_walk stack;
    struct jit_search jit;
    struct sample_record sample;
    struct description description;
    struct gvl_scan gvl;
    struct known_block blocks[WALK_KNOWN_BLOCKS]; /* walk_slot_at's cache, which its caller clears */
};

#ifdef __bpf__
typedef uint32_t walk_ref;
#else
typedef struct walk *walk_ref;
#endif

/* Of the root's end of a stack cut to max_frames, this many frames are kept. */
static inline uint32_t walk_root_frames(uint32_t max_frames)
{
    return max_frames < 8 ? 2 : max_frames / 4;
}

/* Whether an address is in the code or the constants of the Ruby binary. */
static inline bool walk_in_binary(const struct walk *walk, uint64_t address)
{
    return vm_globals_cover(&walk->build.globals, address - walk->bias);
}

/* Steps that answer yes or no return 1 or 0: BPF's global functions cannot return bool or void. */

/* epoch.c: finds the VM and notes how far its collector has come. Comes first. */
int walk_open(walk_ref ref);

/* heap/gc.c: fills sample.gc. The first is for the loaded thread, if it is the one that is collecting. */
int walk_note_collecting(walk_ref ref);
int walk_note_gc(walk_ref ref);

/* threads/threads.c */
int walk_load_thread(walk_ref ref, uint64_t thread);
int walk_list_threads(walk_ref ref, uint32_t newest_first, uint32_t most_items); /* starts `list` */
int walk_next_thread(walk_ref ref, uint32_t leave_ractor);                       /* enum list_item */
int walk_find_thread(walk_ref ref, uint64_t thread_pointer, uint64_t now_ns);    /* and loads it */
uint64_t walk_thread_key(walk_ref ref);                                          /* of the loaded thread */

/* threads/fibers.c: fills stack.resumers, which is empty, for the fiber of thread.ec. */
int walk_find_resumers(walk_ref ref);

/* threads/waits.c: fills sample.wait for the loaded thread, up to wait_choose_descriptor, from a system call and its
 * arguments. */
int walk_note_wait(walk_ref ref, int32_t syscall, uint64_t first, uint64_t second, uint64_t third);

int walk_holds_gvl(walk_ref ref); /* the loaded thread */

/* frames/stack.c: fills sample.keys from the loaded thread. */
int walk_stack(walk_ref ref);
int walk_move_top_frame(walk_ref ref, uint64_t pc); /* after that: makes keys[0] anew, for another pc */

/* jit/top_frame.c: after may_be_in_jit, corrects the line of a frame in JIT code. */
int walk_place_jit_frame(walk_ref ref, uint64_t sp);

/* tracers/request.c: the first clears sample.trace, and gives whether there is anything for the second to search. That
 * fills it for the loaded thread, and gives whether a tracer has a request. */
int walk_may_be_traced(walk_ref ref);
int walk_tracers(walk_ref ref);

/* labels/frames.c: the first two are of the method in `description`, and the second gives its number, or 0. */
uint64_t walk_method_hash(walk_ref ref);
uint32_t walk_match_rules(walk_ref ref);
int walk_labels(walk_ref ref); /* fills sample.trace.frames, which is zeros */

/* After walk_stack, fills all of sample.trace. Inlined, since each step needs all but one level of calls. */
static inline __attribute__((always_inline)) int walk_trace(walk_ref ref)
{
    int traced = walk_may_be_traced(ref) && walk_tracers(ref);
    walk_labels(ref);
    return traced;
}

/* frames/locals.c: how many words below a frame's ep its variable with this word is, or 0. */
uint64_t walk_local_depth(walk_ref ref, uint64_t iseq, uint64_t word);

/* frames/frame_key.c */
uint64_t walk_search_environment(walk_ref ref); /* the key of `frame`, or KEY_NONE to be called again */

/* frames/methods.c */
int walk_load_method(walk_ref ref, uint64_t method_entry); /* false if it is none */

/* frames/describe.c: the first copies an iseq's body into body_copy, and the others fill `description`. */
int walk_load_body(walk_ref ref, uint64_t iseq);
uint64_t walk_describe_frame(walk_ref ref); /* of `frame` and `method`; gives the epoch that it holds for, or 0 */
int walk_describe_owner(walk_ref ref);      /* of `method` */
int walk_describe_block(walk_ref ref, uint64_t proc); /* where a thread's block stands */

/* frames/lines.c: these are of the iseq whose body is in body_copy. */
int walk_describe_lines(walk_ref ref); /* of the chunk that frame.pc is in */
int walk_line(walk_ref ref, uint64_t pc);
int walk_count_lines(walk_ref ref, uint64_t first_pc,
                     uint64_t last_pc); /* from one to the other: 1, 2, or 3 for more */

/* frames/zjit.c: gives the frames in stack.frames the pcs and iseqs that ZJIT keeps elsewhere. */
int walk_resolve_zjit_frames(walk_ref ref);

/* frames/literals.c: moves the top frame's pc, in stack.frames, into the instruction that is allocating. */
int walk_enter_literal(walk_ref ref);

/* objects/classes.c: the name of a class or a module as a Ruby string, or 0 if it has no permanent one. */
uint64_t walk_class_path(walk_ref ref, uint64_t class);
uint64_t walk_name_witness(walk_ref ref, uint64_t class); /* the address of a word that changes when it gets one */
uint64_t walk_attached_object(walk_ref ref, uint64_t singleton_class);

/* objects/strings.c: these give 0 for what is not there. */
uint64_t walk_array_entry(walk_ref ref, uint64_t array, uint64_t index);
uint64_t walk_symbol_name(walk_ref ref, uint64_t serial);
int walk_copy_string(walk_ref ref, uint64_t string, uint32_t slot); /* into `description` */

/* heap/sizes.c: what an object owns beyond its slot, or 0 for a type that counts as its slot alone. Sets `faults` if it
 * could not be read. */
uint64_t walk_owned_bytes(walk_ref ref, uint64_t object);

/* heap/objspaces.c */
int walk_list_objspaces(walk_ref ref);                    /* only where each Ractor has one */
uint64_t walk_next_objspace(walk_ref ref);                /* 0 after the last */
int walk_enter_objspace(walk_ref ref, uint64_t objspace); /* sets vm.objspace, with its flags and collections */

/* heap/heap.c */
int walk_count_collections(walk_ref ref); /* into heap.marked */
int walk_count_objects(walk_ref ref);     /* into heap.objects */
uint64_t walk_count_freed(walk_ref ref);
int walk_add_objects_of(walk_ref ref, uint64_t objspace);
int walk_count_objects_by_pages(walk_ref ref);
uint64_t walk_taken_slots(walk_ref ref, uint64_t entry, uint64_t end);
uint32_t walk_taken_slots_of_page(walk_ref ref, uint64_t page);
uint64_t walk_pool_allocations(walk_ref ref, uint64_t pool); /* of all pools, where there is only one counter */
uint64_t walk_real_class(walk_ref ref, uint64_t class);      /* past singleton classes and modules */
uint32_t walk_object_type(walk_ref ref, uint64_t object);
uint64_t walk_class_key(walk_ref ref, uint64_t object);    /* as in struct object_record */
uint64_t walk_object_bytes(walk_ref ref, uint64_t object); /* with its slot; 0 if it cannot be read */

/* heap/owners.c: the first is walk_object_bytes of the object, or of the root whose buffer it shares, which it puts in
 * heap.owner. The second gives the slot that any word points into, or 0; see `blocks`. */
uint64_t walk_buffer_bytes(walk_ref ref, uint64_t object);
uint64_t walk_slot_at(walk_ref ref, uint64_t word);

/* frame_cache.c */
int walk_need_of(walk_ref ref, uint64_t key, uint64_t stamp); /* enum key_need: by its epoch, or by this stamp */
int walk_make_hot(walk_ref ref, uint64_t key, uint64_t epoch, uint64_t stamp); /* which may be 0 */
int walk_forget(walk_ref ref, uint64_t key);
uint64_t walk_recall(walk_ref ref, uint64_t key);
int walk_remember(walk_ref ref, uint64_t key, uint64_t value);
int walk_begin_description(walk_ref ref, uint32_t kind);
int walk_send_description(walk_ref ref, uint64_t key, uint64_t epoch,
                          uint64_t stamp); /* remembers it if epoch is not 0 */
