/*
 * The kernel half as a whole. It runs on the control thread, in the callbacks of `base`, and takes
 * the locks of several NICs only in the order of their indexes. Other threads enter only through
 * interrupts and doorbells.
 */
#pragma once

#include "util/parse.h"
#include "verbs/device.h"
#include "verbs/file.h"

struct event_base;

#define MAX_DEVICES 16

struct kernel {
	struct event_base *base;
	struct device *devices[MAX_DEVICES]; /* in the order configured */
	unsigned int device_count;
	LIST_HEAD(, file) files;
	void *files_by_inode;
	/* Sets the fault rule that an application has given as text. The NIC is not locked. */
	int (*set_fault)(struct nic *nic, owner_t owner, const char *text, struct refusal *why);
	/* The pid of a client, or 0 if it is gone. */
	pid_t (*owner_pid)(const struct kernel *kernel, owner_t owner);
	struct cm *cm;
	struct hotplug *hotplug;
	uint32_t next_ibdev_index;
	LIST_HEAD(, netlink_socket) netlink_sockets;
	char *root; /* of the sysfs tree */
};

void kernel_init(struct kernel *kernel, struct event_base *base);
/* Becomes the front end of `nic`, which is on `link`. These and `phys` must outlive the kernel. */
int kernel_add_device(struct kernel *kernel, const struct device_config *config, struct nic *nic,
		      const struct link *link, struct phys_mem *phys, struct refusal *why);
/* Once the devices are added: starts the connection manager and writes the tree at `root`. */
int kernel_start(struct kernel *kernel, const char *root, struct refusal *why);
/* Releases every file and device. */
void kernel_fini(struct kernel *kernel);

/* Opens /dev/infiniband/`name`, and gives the descriptor to the call. */
int kernel_open(struct call *call, const char *name);
/* NULL unless it is open and of that kind; FILE_FOREIGN stands for any. */
struct file *kernel_file(const struct kernel *kernel, uint64_t inode, enum file_kind kind);
/* Releases the file now if its last descriptor has been closed. */
void kernel_file_closed(struct file *file);
/* Stops all DMA to it, and destroys its objects. */
void kernel_process_gone(struct kernel *kernel, struct process *process);
