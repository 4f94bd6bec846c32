/* A client's address space, and one of its system calls, as the kernel half sees them. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "hw/host.h"
#include "verbs/preload/protocol.h"

struct file;
struct kernel;
struct watch;

/* The daemon's own mapping of the pages from which a process's providers take their rings. */
struct ring_arena {
	uint8_t *memory;  /* NULL until the process asks for it */
	uint64_t address; /* in the process */
	dev_t device;
	ino_t inode;
	/* The process has been seen to have nothing else at those addresses. */
	_Atomic bool is_in_place;
};

struct process {
	owner_t id;
	pid_t pid;     /* 0 if it is outside our pid namespace */
	pid_t own_pid; /* in its own */
	uint64_t run;  /* its RUN_ENV, or 0 */
	int proc_fd;   /* its /proc/self; or -1 */
	int mem_fd;    /* its /proc/self/mem, which follows this address space and no later one */
	struct client_page *page;
	struct ring_arena rings;
	/* A writable byte that no later image of the pid has, nor another process with that pid. */
	uint64_t exec_guard;
	struct watch *watch; /* on the memory that it releases; may be NULL, and is once stopped */
	/* It is gone: its memory must not be touched. Set with every NIC locked. */
	bool stopped;
	_Atomic uint64_t pinned_pages;
	uint32_t unpinning; /* pins that have been released, and are not yet wholly gone */
	bool memlock_reported;
	_Atomic uint32_t refs;
};

/* Takes over `mem_fd` and the mapping `page`, unless it gives NULL. The caller has a reference. */
struct process *process_new(owner_t id, pid_t pid, int mem_fd, struct client_page *page);
struct process *process_get(struct process *process);
void process_put(struct process *process);

/* Returns the arena's descriptor, or a negative errno. */
int process_open_rings(struct process *process, uint64_t address);

/* Where the daemon has that byte of the process's rings, or NULL if it is other memory. */
static inline uint8_t *process_ring_at(const struct process *process, uint64_t address)
{
	const struct ring_arena *rings = &process->rings;

	if (!rings->is_in_place || address - rings->address >= RING_ARENA_SIZE || process->stopped)
		return NULL;
	return rings->memory + (address - rings->address);
}

/* Like copy_from_user and copy_to_user: 0 or -EFAULT. */
int process_read(const struct process *process, uint64_t address, void *buf, size_t length);
int process_write(const struct process *process, uint64_t address, const void *buf, size_t length);
/* Whether its address space has ended, by an exit or an exec. */
bool process_is_gone(const struct process *process);
/* In its own user namespace. */
bool process_has_capability(const struct process *process, unsigned int capability);
/* As Linux's capable(): what the root of a container's user namespace has does not count. */
bool process_is_capable(const struct process *process, unsigned int capability);
/* Its RLIMIT_MEMLOCK in bytes; UINT64_MAX if there is none. */
uint64_t process_memlock_limit(const struct process *process);
/* A file of its /proc/self, for reading; or NULL. */
FILE *process_open_proc(const struct process *process, const char *name);

/* The pid by which users know it. */
static inline pid_t process_shown_pid(const struct process *process)
{
	return process->pid ?: process->own_pid;
}

struct call {
	struct kernel *kernel;
	struct process *process;
	int fd; /* -1, or see call_give_fd() */
	uint64_t fd_address;
	uint32_t fd_width;
	/* Of an ioctl, as in struct request. */
	uint32_t attempt_id;
	uint64_t errand;
	/* What the caller has said of its descriptors. A call that has any is being repeated. */
	struct descriptor_status described[DESCRIBED_FDS_MAX];
	size_t described_count;
	uint32_t wanted_fd; /* as in struct reply */
	struct refusal why; /* if it has a name, the caller is shown it */
};

/* Takes over `fd`. If the call succeeds the caller gets it, and its number at `address`. */
void call_give_fd(struct call *call, int fd, uint64_t address, uint32_t width);
/*
 * The mode, device and inode of one of the caller's descriptors, or -EBADF. After a failure the
 * call must fail and have no effect, for it may be repeated.
 */
int call_fstat(struct call *call, int fd, struct stat *st);
/* The file behind one of the caller's descriptors; NULL unless it is of that kind. */
struct file *call_file(struct call *call, int fd, enum file_kind kind);
