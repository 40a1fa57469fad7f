/* What a system call that blocks says of the wait. The numbers are the kernel's stable interface. */
#pragma once

#include <stdint.h>

enum syscall_kind {
    SYSCALL_OTHER,
    SYSCALL_ON_DESCRIPTOR, /* its first argument */
    SYSCALL_POLL,          /* on the descriptors in an array at its first argument */
    SYSCALL_SELECT,        /* on those in the sets at its second and third */
    SYSCALL_EPOLL,
    SYSCALL_FUTEX,
    SYSCALL_SLEEP,
    SYSCALL_WAIT, /* for a child or a signal */
    SYSCALL_FILE_LOCK,
};

/* X(kind, number on x86-64, number on arm64); SYSCALL_ABSENT + n where one of them lacks it. */
#define SYSCALL_ABSENT 10000
/* clang-format off */
#define BLOCKING_SYSCALLS(X) \
    X(ON_DESCRIPTOR, 0, 63)            /* read */ \
    X(ON_DESCRIPTOR, 1, 64)            /* write */ \
    X(ON_DESCRIPTOR, 3, 57)            /* close */ \
    X(ON_DESCRIPTOR, 17, 67)           /* pread64 */ \
    X(ON_DESCRIPTOR, 18, 68)           /* pwrite64 */ \
    X(ON_DESCRIPTOR, 19, 65)           /* readv */ \
    X(ON_DESCRIPTOR, 20, 66)           /* writev */ \
    X(ON_DESCRIPTOR, 40, 71)           /* sendfile */ \
    X(ON_DESCRIPTOR, 42, 203)          /* connect */ \
    X(ON_DESCRIPTOR, 43, 202)          /* accept */ \
    X(ON_DESCRIPTOR, 44, 206)          /* sendto */ \
    X(ON_DESCRIPTOR, 45, 207)          /* recvfrom */ \
    X(ON_DESCRIPTOR, 46, 211)          /* sendmsg */ \
    X(ON_DESCRIPTOR, 47, 212)          /* recvmsg */ \
    X(ON_DESCRIPTOR, 74, 82)           /* fsync */ \
    X(ON_DESCRIPTOR, 75, 83)           /* fdatasync */ \
    X(ON_DESCRIPTOR, 275, 76)          /* splice */ \
    X(ON_DESCRIPTOR, 288, 242)         /* accept4 */ \
    X(ON_DESCRIPTOR, 299, 243)         /* recvmmsg */ \
    X(ON_DESCRIPTOR, 307, 269)         /* sendmmsg */ \
    X(ON_DESCRIPTOR, 326, 285)         /* copy_file_range */ \
    X(POLL, 7, SYSCALL_ABSENT + 1)     /* poll */ \
    X(POLL, 271, 73)                   /* ppoll */ \
    X(SELECT, 23, SYSCALL_ABSENT + 2)  /* select */ \
    X(SELECT, 270, 72)                 /* pselect6 */ \
    X(EPOLL, 232, SYSCALL_ABSENT + 3)  /* epoll_wait */ \
    X(EPOLL, 281, 22)                  /* epoll_pwait */ \
    X(EPOLL, 441, 441)                 /* epoll_pwait2 */ \
    X(EPOLL, 426, 426)                 /* io_uring_enter */ \
    X(FUTEX, 202, 98)                  /* futex */ \
    X(SLEEP, 35, 101)                  /* nanosleep */ \
    X(SLEEP, 230, 115)                 /* clock_nanosleep */ \
    X(WAIT, 61, 260)                   /* wait4 */ \
    X(WAIT, 247, 95)                   /* waitid */ \
    X(WAIT, 56, 220)                   /* clone, which waits when it is a vfork */ \
    X(WAIT, 58, SYSCALL_ABSENT + 4)    /* vfork */ \
    X(WAIT, 435, 435)                  /* clone3 */ \
    X(WAIT, 34, SYSCALL_ABSENT + 5)    /* pause */ \
    X(WAIT, 130, 133)                  /* rt_sigsuspend */ \
    X(WAIT, 128, 137)                  /* rt_sigtimedwait */ \
    X(FILE_LOCK, 73, 32)               /* flock */ \
    X(FILE_LOCK, 72, 25)               /* fcntl */
/* clang-format on */

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define SYSCALL_CASE(kind, x86_64, arm64) \
    case x86_64: \
        return SYSCALL_##kind;
#else
#define SYSCALL_CASE(kind, x86_64, arm64) \
    case arm64: \
        return SYSCALL_##kind;
#endif

static inline enum syscall_kind syscall_kind_of(int32_t number)
{
    switch (number) {
        BLOCKING_SYSCALLS(SYSCALL_CASE) /* NOLINT(bugprone-branch-clone) */
    default:
        return SYSCALL_OTHER;
    }
}
