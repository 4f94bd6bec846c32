/* What the preload, the command and the daemon say to each other, and the memory they share. */
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/base.h"
#include "verbs/preload/mem/pin_filter.h"

#define SOCKET_ENV "RNICEMU_SOCKET"
/* If set, explaining lines stay in the daemon's log. */
#define QUIET_ENV "RNICEMU_QUIET"
/* A number in hexadecimal, under which the daemon counts the mistakes of one `rnicemu run`. */
#define RUN_ENV "RNICEMU_RUN"
/* In the folder of `rnicemu daemon --export`. A preload of that name uses the socket beside it. */
#define EXPORTED_PRELOAD "rnicemu-preload.so"
#define EXPORTED_SOCKET "socket"
/* Appended to the socket's path: the folder that stands in for / on RDMA paths. */
#define ROOT_SUFFIX ".root"

/*
 * Every descriptor that an application gets is the read end of a pipe, so that dup, fork, close,
 * poll and O_NONBLOCK need no help. The pipe's mode says that it is ours and what it stands for;
 * its inode number names it to the daemon.
 */
enum file_kind {
	FILE_FOREIGN,
	FILE_UVERBS,
	FILE_RDMA_CM,
	FILE_ASYNC_EVENTS,
	FILE_COMP_CHANNEL,
	FILE_DRIVER_EVENTS,
};

#define FILE_MARK (S_IFIFO | S_ISVTX | S_IRUSR | S_IWUSR)

static inline enum file_kind file_kind_of(mode_t mode)
{
	return ((mode | S_IWUSR) & ~S_IRWXO) == FILE_MARK ? (enum file_kind)(mode & S_IRWXO) :
							    FILE_FOREIGN;
}

enum request_op {
	REQUEST_HELLO,	  /* text: the version. Keeps its number and form in every version */
	REQUEST_CONTROL,  /* text: a JSON command. Gives a descriptor to read the answer from */
	REQUEST_ATTACH,	  /* carries /proc/self/mem; address: the exec guard. Gives two pages, an id
			   */
	REQUEST_IDENTIFY, /* carries /proc/self; id: the pid in its own namespace; address: RUN_ENV
			   */
	/* id, address: the id and the exec guard of a connection that has been closed. */
	REQUEST_RESUME,
	REQUEST_OPEN,  /* text: a name under /dev/infiniband. Gives the file */
	REQUEST_IOCTL, /* address: the argument; errand; attempt_id, or 0 */
	REQUEST_WRITE, /* address, length. -EAGAIN: wait for a byte from the file, and repeat */
	REQUEST_MMAP,  /* address: the offset; length. Gives a memfd; result: the offset in it */
	REQUEST_DOORBELL_PAGE, /* gives the memfd of the context's doorbell page and UAR; result:
				  its size */
	REQUEST_RAW_QUEUE,     /* kind; address: a QP's handle. The program rings it by itself */
	REQUEST_DRAIN,	       /* the context's queue of reports is full */
	REQUEST_CLOSED,	       /* a descriptor of the file has been closed */
	REQUEST_FAILED,	       /* address: a struct failed_verb. 1 if there was an explanation */
	REQUEST_POSTING,       /* verb: a VERB_POST_*. Fails if a fault rule fails that call */
	REQUEST_TRACE_POST, /* address: a QP's number, or 0; text: a request that is being posted */
	REQUEST_NOTES,	    /* only collects explaining lines */
	REQUEST_SYSFS,	    /* text: a path under the root, whose content is about to be read */
	REQUEST_NETLINK,    /* gives a socket that stands in for one of NETLINK_RDMA */
	REQUEST_WATCH,	    /* carries a userfaultfd; or length: the errno of making one */
	REQUEST_YIELD,	    /* address, length: the program's own userfaultfd wants this range */
	REQUEST_RECLAIM,    /* address, length: it has let go of it */
	REQUEST_ALIAS,	    /* address, length: shared pages, which are mapped at `alias` too */
	REQUEST_RING_ARENA, /* address: where it is about to be mapped. Gives its memfd */
	/*
	 * These two take address, length and fate, and give how many bytes they have dealt with.
	 * 0: fault in the first UNMAP_PIECE, and repeat with `populated`.
	 */
	REQUEST_UNMAP_BEGIN, /* a call is about to do that */
	REQUEST_UNMAP_END,   /* it has succeeded (FATE_GONE) or failed (FATE_KEPT) */
};

#define UNMAP_PIECE ((size_t)1 << 20)

/* The most of one process's rings and doorbell records that the daemon maps too. */
#define RING_ARENA_SIZE ((size_t)16 << 20)

/* The function from which a provider gets the memory for them. */
enum ring_allocator {
	RINGS_PRIVATE, /* they stay out of the arena */
	RINGS_BY_POSIX_MEMALIGN,
	RINGS_BY_MMAP,
};

/* What a call does to the pages of a range. */
enum page_fate {
	FATE_KEPT,
	FATE_GONE,
	FATE_PRIVATE_GONE, /* those of shared mappings are kept */
	FATE_SHARED_GONE,  /* those of private mappings are kept */
};

#define MESSAGE_TEXT_MAX 8192
#define MESSAGE_FDS_MAX 2

/* Each is one packet of a SOCK_SEQPACKET connection, followed by its text without a NUL. */
struct request {
	uint32_t op;
	union {
		uint32_t verb;	     /* an enum verb */
		uint32_t kind;	     /* an enum doorbell_kind */
		uint32_t fate;	     /* an enum page_fate */
		uint32_t attempt_id; /* from the errand of the attempt before */
	};
	union {
		uint64_t inode; /* of the file that the request is about */
		uint64_t id;
		uint64_t alias;
		uint64_t populated; /* the first UNMAP_PIECE has been faulted in */
	};
	uint64_t address;
	union {
		uint64_t length;
		uint64_t errand; /* the address of a struct errand */
	};
};

/* The result of an ioctl that the caller is to repeat, once it has run the errand. */
#define IOCTL_UNFINISHED 1

enum errand_kind {
	ERRAND_NONE,
	ERRAND_FAULT_READ, /* fault in the range, as Linux does when it pins pages */
	ERRAND_FAULT_WRITE,
};

/* The daemon fills it in, and the caller adds `error`. */
struct errand {
	uint32_t attempt_id;
	uint32_t kind;
	uint64_t start, end;
	int64_t error; /* an errno */
};

/* Its text is explaining lines for standard error. */
struct reply {
	int64_t result; /* or a negative errno */
	/* Where a system call's caller expects the number of the first descriptor, or 0. */
	uint64_t fd_address;
	uint32_t fd_width;
	/*
	 * One more than a descriptor that the daemon may not look at; or 0. The call has had no
	 * effect, and is to be repeated with a struct descriptor_status for it added to its text.
	 */
	uint32_t wanted_fd;
};

#define DESCRIBED_FDS_MAX 4

struct descriptor_status {
	int32_t fd;
	uint32_t mode; /* 0 if it is not open */
	uint64_t device, inode;
};

/* One for the daemon: a futex for each CPU's worker, and one for the poller, which has no CPU. */
#define WAKE_CPUS 1024
#define WAKE_POLLER WAKE_CPUS
#define WAKE_WORKERS (WAKE_CPUS + 1)
#define WAKE_NICS 16

enum {
	WORKER_PRESENT = 1 << 0,
	WORKER_ASLEEP = 1 << 1,
	WORKER_STREAM = 1 << 2, /* more posts are coming, so it stays awake for a moment */
	WORKER_WANTED = 1 << 3, /* it is not present, and a client has run on its CPU */
	WORKER_START = 1 << 4,	/* to the first worker: start those that are wanted */
	WORKER_POLL = 1 << 5,	/* to the poller: try to take over the NIC that has work */
	WORKER_NIC = 1 << 8,	/* shifted by the NIC's index: it has work */
};

struct wake_page {
	uint32_t first_cpu;	      /* its worker always exists */
	_Atomic uint32_t traced_nics; /* a bit for each, by its index */
	_Atomic uint32_t polled_nic;  /* the WORKER_NIC bit that the poller waits for, or 0 */
	/* For each NIC, one more than the index of the worker that has a backlog for it; or 0. */
	_Atomic uint32_t busy_worker[WAKE_NICS];
	struct {
		_Alignas(CACHE_LINE) _Atomic uint32_t state;
		uint32_t next_cpu; /* another CPU that the daemon may use, if there is one */
	} workers[WAKE_WORKERS];
};

/* Everyone who finds it asleep wakes it, since the first may be killed or stopped before it can. */
static inline void worker_wake(_Atomic uint32_t *state, uint32_t bits)
{
	if (atomic_fetch_or(state, bits) & WORKER_ASLEEP)
		syscall(SYS_futex, state, FUTEX_WAKE, 1, NULL, NULL, 0);
}

#define SPENT_ALIASES_MAX 1024

/* One for each process. */
struct client_page {
	_Atomic uint32_t notes_waiting;
	struct pin_filter pins;
	/* Aliases for the preload to unmap. The daemon fills a slot whose address is 0. */
	_Atomic bool has_spent_aliases;
	struct {
		_Atomic uint64_t address, length;
	} spent_aliases[SPENT_ALIASES_MAX];
};

_Static_assert(sizeof(struct request) == 32, "no padding goes over the socket");
_Static_assert(sizeof(struct errand) == 32, "no padding goes over the socket");
_Static_assert(sizeof(struct reply) == 24, "no padding goes over the socket");
