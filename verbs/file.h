/* An open file of the kernel half. The application holds the read end of its pipe. */
#pragma once

#include <sys/queue.h>

#include "verbs/process.h"

struct event;

/* All are called on the control thread with no NIC locked, and all but `release` may be NULL. */
struct file_ops {
	int (*ioctl)(struct file *file, struct call *call, uint64_t argument);
	/* Returns the bytes written; -EAGAIN makes a blocking caller wait for file_signal(). */
	int (*write)(struct file *file, struct call *call, uint64_t buf, uint64_t length);
	/* Gives a memfd to the call, and returns the offset in it. */
	int64_t (*mmap)(struct file *file, struct call *call, uint64_t offset, uint64_t length);
	/* The process is gone, though others may still have the file: free what it made. */
	void (*process_gone)(struct file *file, const struct process *process);
	/* The last descriptor and mapping are gone. Calls file_fini(). */
	void (*release)(struct file *file);
};

struct file {
	struct kernel *kernel;
	const struct file_ops *ops;
	enum file_kind kind;
	uint64_t inode;
	int fd;	       /* the write end, non-blocking */
	int mapped_fd; /* see file_open_for_mapping(); or -1 */
	struct event *hangup;
	LIST_ENTRY(file) link;
};

/* Returns the application's end. */
int file_init(struct file *file, struct kernel *kernel, enum file_kind kind,
	      const struct file_ops *ops, struct refusal *why);
void file_fini(struct file *file);
/*
 * A descriptor of `memfd` for the application to map. As in Linux, the file then stays open until
 * the mapping is gone too. `memfd` stays the caller's, and must last as long as the file.
 */
int file_open_for_mapping(struct file *file, int memfd);
/* Makes the file poll as readable, and wakes one blocked write(). */
void file_signal(struct file *file);
/* Takes back up to `size` bytes that the application has not read, and returns how many. */
size_t file_take_back(struct file *file, void *buf, size_t size);
/* Undoes every file_signal(). */
void file_clear(struct file *file);
