/* How one object refers to another. A label is a step and, for some steps, a number that leads to its name. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum step {
    VIA_NONE,

    /* With the serial number of a name. */
    VIA_CONSTANT,
    VIA_IVAR, /* or a class variable */
    VIA_GLOBAL,
    VIA_FIBER_LOCAL,
    VIA_THREAD_VARIABLE,
    VIA_FIBER_STORAGE,
    VIA_RACTOR_LOCAL,
    VIA_LOCAL,

    VIA_MEMBER, /* of a struct: see member_label */
    VIA_ELEMENT,
    VIA_KEY,
    VIA_DEFAULT, /* of a hash */
    VIA_PART,    /* to what a program takes for the same object, such as a queue's array; it is not shown */
    VIA_CLASS,

    VIA_FRAME, /* has no edges: those after it are from the frame with this number, or from none if it is 0 */

    /* From here on, a word that is no object's address is passed over, since it may be any C value. */
    VIA_FIRST_LOOSE,
    VIA_SELF = VIA_FIRST_LOOSE,
    VIA_CLOSURE,
    VIA_ENVIRONMENT, /* from a frame to its locals, once they are on the heap */
    VIA_TEMPORARY,   /* on the VM's stack, and in no variable */
    VIA_INTERNAL,
    VIA_CODE,          /* methods, instructions, literals and caches */
    VIA_NATIVE,        /* a word in C's memory; from NODE_NATIVE, with the kind of the object that leads there, or 0 */
    VIA_MACHINE_STACK, /* only from NODE_NATIVE */

    /* Only from NODE_ROOTS. */
    VIA_OBJECT_CLASS,
    VIA_MAIN,
    VIA_THREAD,
    VIA_VM, /* with an enum vm_root */

    /* Only in paths. */
    VIA_OWNER, /* a class, whose variables are roots */
    VIA_REPEAT,
    VIA_DEEPER,
    STEP_COUNT
};

enum vm_root {
    VM_ROOT_OTHER,
    VM_ROOT_SYMBOLS,
    VM_ROOT_FINALIZERS,
    VM_ROOT_AT_EXIT,
    VM_ROOT_INBOX,
    VM_ROOT_COUNT
};

enum {
    LABEL_NUMBER_BITS = 26,
    LABEL_MAX_NUMBER = (1 << LABEL_NUMBER_BITS) - 1,
    MEMBER_INDEX_BITS = 8,
};

_Static_assert(STEP_COUNT <= 32, "a set of steps is 32 bits");

#define STEP_BIT(step) (UINT32_C(1) << (step))

/* A number that does not fit becomes 0, which has no name. */
static inline uint32_t label_of(enum step step, uint64_t number)
{
    return (uint32_t)step << LABEL_NUMBER_BITS | (number <= LABEL_MAX_NUMBER ? (uint32_t)number : 0);
}

static inline enum step label_step(uint32_t label)
{
    return label >> LABEL_NUMBER_BITS;
}

static inline uint32_t label_number(uint32_t label)
{
    return label & LABEL_MAX_NUMBER;
}

static inline uint32_t member_label(uint32_t kind, uint64_t index)
{
    uint64_t number = (uint64_t)kind << MEMBER_INDEX_BITS | index;
    return index >> MEMBER_INDEX_BITS || number > LABEL_MAX_NUMBER ? label_of(VIA_ELEMENT, 0)
                                                                   : label_of(VIA_MEMBER, number);
}
