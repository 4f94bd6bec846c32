/* What the files of the preload share. It is built with hidden symbols. */
#pragma once

/* These would rename or inline the functions that the preload defines. Include this file first. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <dlfcn.h>
#include <stddef.h>

#include "verbs/preload/protocol.h"

#define EXPORT __attribute__((visibility("default")))

/*
 * The definition of a function that follows ours. It keeps errno and a pending dlerror(). For a
 * function of libc it neither locks nor allocates, so a signal handler may be the first to ask.
 */
void *next_symbol(const char *name);
/* Counts the calls of dlclose(), after which a function may be gone. */
extern _Atomic unsigned int library_unloads;

struct symbol_cache {
	void *_Atomic function;
	_Atomic unsigned int unloads; /* library_unloads when it was found */
};

static inline void *cached_next_symbol(struct symbol_cache *cache, const char *name)
{
	unsigned int unloads = library_unloads;

	if (cache->unloads != unloads || !cache->function) {
		cache->function = next_symbol(name);
		cache->unloads = unloads;
	}
	return cache->function;
}

/* next_symbol() of a function that has a prototype, looked up on first use. */
#define REAL(name)                                                       \
	({                                                               \
		static struct symbol_cache cache_;                       \
		(__typeof__(&(name)))cached_next_symbol(&cache_, #name); \
	})

/*
 * These outlast a cleared environment: where the variable is gone, they go by the value with
 * which the program started. The first is NULL if no daemon is named.
 */
const char *daemon_socket_path(void);
bool lines_are_quiet(void);
/* RUN_ENV as the program started, or 0. */
uint64_t run_number(void);
/* The owner of the preload's file, whose code the program already runs. */
uid_t preload_owner(void);
bool runs_under_valgrind(void);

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
 * REQUEST_HELLO only connects, and says nothing if it cannot.
 */
int64_t daemon_call(struct request request, const char *text, int *fd);
/* RDMA_VERBS_IOCTL on one of our files, in as many calls as it takes. */
int64_t daemon_ioctl(uint64_t inode, void *argument);
/* Unmaps the aliases of protected pages that are no longer pinned. */
void unmap_spent_aliases(void);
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
/* A descriptor of /proc/self/mem, even if the process is not dumpable; or -1 and errno. */
int open_own_memory(void);
/* A byte at a random address, for the daemon to tell this image from the next; 0 on failure. */
uintptr_t make_exec_guard(void);
/* Whether this process runs in the memory of its parent `pid`, which made the exec guard. */
bool is_vfork_child_of(pid_t pid);
/* ioctl() of a file that is not ours, which may be a userfaultfd of the program's own. */
int foreign_ioctl(int fd, unsigned long number, void *argument);

/* open() of /dev/infiniband/`name`: a descriptor, or -1 and errno. */
int device_open(const char *name, int flags);
/* mmap() of a uverbs file. */
void *device_mmap(void *addr, size_t length, int prot, int flags, uint64_t inode, uint64_t offset);
