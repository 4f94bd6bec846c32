/* What the files of the preload share. It is built with hidden symbols. */
#pragma once

/* These would rename or inline the functions that the preload defines. Include this file first. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <dlfcn.h>
#include <stddef.h>

#include "verbs/preload/protocol.h"

#define EXPORT __attribute__((visibility("default")))

/* The next definition of a libc function, looked up on first use. It needs a prototype. */
#define REAL(name)                                                                 \
	({                                                                         \
		static void *_Atomic cache_;                                       \
		void *next_ = atomic_load_explicit(&cache_, memory_order_relaxed); \
		if (!next_)                                                        \
			cache_ = next_ = next_symbol(#name);                       \
		(__typeof__(&(name)))next_;                                        \
	})

/* Keeps errno. */
void *next_symbol(const char *name);

/* Past our own hooks, which disguise the files. */
static inline int raw_fstat(int fd, struct stat *st)
{
	return (int)syscall(SYS_fstat, fd, st);
}

/* Maps and closes a memfd from the daemon. NULL on failure. */
void *map_shared(int fd, size_t size);

/* What `fd` stands for, and its inode if it is ours. Keeps errno; safe in a signal handler. */
enum file_kind fd_kind(int fd, uint64_t *inode);

/*
 * One round trip with the daemon, connecting first if need be, and printing the lines that come
 * back. `text` may be NULL. Returns the result, or -EIO if the daemon is gone; keeps errno. A
 * descriptor that comes back is stored in `*fd`, if `fd` is not NULL, and is close-on-exec.
 */
int64_t daemon_call(struct request request, const char *text, int *fd);
/* NULL until this process has attached to the daemon, and again in a fork child. */
extern struct client_page *_Atomic client_page;

/* The page of the daemon that this process last attached to; it is never unmapped. */
extern struct wake_page *_Atomic wake_page;
/* Whether this very process is attached, and not just the parent whose memory a vfork shares. */
bool daemon_attached(void);
/* Prints the explaining lines that are waiting. */
static inline void collect_notes(void)
{
	const struct client_page *page = client_page;

	if (page && atomic_load_explicit(&page->notes_waiting, memory_order_relaxed))
		daemon_call((struct request){ .op = REQUEST_NOTES }, NULL, NULL);
}
/* Counts the calls of this thread that the daemon has refused. */
extern __thread unsigned int daemon_refusals;
/* The daemon may be gone: its contexts are to fail from now on. */
void contexts_check_daemon(void);
/* Lets the daemon use process_vm_readv() on us under Yama. */
void allow_tracer(pid_t daemon);

/* open() of /dev/infiniband/`name`: a descriptor, or -1 and errno. */
int device_open(const char *name, int flags);
/* mmap() of a uverbs file. */
void *device_mmap(void *addr, size_t length, int prot, int flags, uint64_t inode, uint64_t offset);
