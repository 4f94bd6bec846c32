#include "verbs/process.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "verbs/kernel.h"

#define INITIAL_USER_NAMESPACE 0xeffffffd /* its inode number */

struct process *process_new(owner_t id, pid_t pid, int mem_fd, struct client_page *page)
{
	struct process *process = calloc(1, sizeof(*process));

	if (!process)
		return NULL;
	process->id = id;
	process->pid = pid;
	process->mem_fd = mem_fd;
	process->page = page;
	process->refs = 1;
	return process;
}

struct process *process_get(struct process *process)
{
	process->refs++;
	return process;
}

void process_put(struct process *process)
{
	if (--process->refs)
		return;
	close(process->mem_fd);
	munmap(process->page, sizeof(*process->page));
	free(process);
}

int process_read(const struct process *process, uint64_t address, void *buf, size_t length)
{
	return pread(process->mem_fd, buf, length, (off_t)address) == (ssize_t)length ? 0 : -EFAULT;
}

int process_write(const struct process *process, uint64_t address, const void *buf, size_t length)
{
	return pwrite(process->mem_fd, buf, length, (off_t)address) == (ssize_t)length ? 0 :
											 -EFAULT;
}

bool process_is_gone(const struct process *process)
{
	char byte;

	/* While the address space lasts, a read gives a byte or fails. */
	return pread(process->mem_fd, &byte, 1, 0) == 0;
}

bool process_has_capability(const struct process *process, unsigned int capability)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, process->pid };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, caps) &&
	       caps[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool process_is_capable(const struct process *process, unsigned int capability)
{
	char path[40];
	struct stat ns;

	snprintf(path, sizeof(path), "/proc/%d/ns/user", process->pid);
	return process_has_capability(process, capability) && !stat(path, &ns) &&
	       ns.st_ino == INITIAL_USER_NAMESPACE;
}

int process_fstat(const struct process *process, int fd, struct stat *st)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", process->pid, fd);
	return stat(path, st) ? -EBADF : 0;
}

void call_give_fd(struct call *call, int fd, uint64_t address, uint32_t width)
{
	call->fd = fd;
	call->fd_address = address;
	call->fd_width = width;
}

struct file *call_file(const struct call *call, int fd, enum file_kind kind)
{
	struct stat st;

	if (process_fstat(call->process, fd, &st) || file_kind_of(st.st_mode) != kind)
		return NULL;
	return kernel_file(call->kernel, st.st_ino, kind);
}
