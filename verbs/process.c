#include "verbs/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/shm.h"
#include "verbs/kernel.h"

struct process *process_new(owner_t id, pid_t pid, int mem_fd, struct client_page *page)
{
	struct process *process = calloc(1, sizeof(*process));

	if (!process)
		return NULL;
	process->id = id;
	process->pid = pid;
	process->proc_fd = -1;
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
	if (process->proc_fd >= 0)
		close(process->proc_fd);
	close(process->mem_fd);
	munmap(process->page, sizeof(*process->page));
	if (process->rings.memory)
		munmap(process->rings.memory, RING_ARENA_SIZE);
	free(process);
}

int process_open_rings(struct process *process, uint64_t address)
{
	struct ring_arena *rings = &process->rings;
	struct stat file = { 0 };
	int fd;

	if (rings->memory || address % getpagesize() || address > UINT64_MAX - RING_ARENA_SIZE)
		return -EINVAL;
	rings->memory = shm_create("rnicemu-rings", RING_ARENA_SIZE, &fd);
	if (!rings->memory)
		return -errno;
	fstat(fd, &file);
	rings->address = address;
	rings->device = file.st_dev;
	rings->inode = file.st_ino;
	rings->is_in_place = true;
	return fd;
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

FILE *process_open_proc(const struct process *process, const char *name)
{
	int fd = openat(process->proc_fd, name, O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (!file && fd >= 0)
		close(fd);
	return file;
}

/* The number that follows the first `label` in a file of /proc, or else `otherwise`. */
static uint64_t read_number(const struct process *process, const char *name, const char *label,
			    int base, uint64_t otherwise)
{
	FILE *file = process_open_proc(process, name);
	uint64_t number = otherwise;
	char line[256], *end = NULL;

	if (!file)
		return otherwise;
	while (!end && fgets(line, sizeof(line), file))
		if (!strncmp(line, label, strlen(label)))
			number = strtoull(line + strlen(label), &end, base);
	fclose(file);
	return end == line + strlen(label) ? otherwise : number;
}

bool process_has_capability(const struct process *process, unsigned int capability)
{
	return read_number(process, "status", "CapEff:", 16, 0) >> capability & 1;
}

bool process_is_capable(const struct process *process, unsigned int capability)
{
	/* The initial user namespace is the one that maps every user to itself. */
	return process_has_capability(process, capability) &&
	       read_number(process, "uid_map", "         0          0", 10, 0) == UINT32_MAX;
}

uint64_t process_memlock_limit(const struct process *process)
{
	return read_number(process, "limits", "Max locked memory", 10, UINT64_MAX);
}

void call_give_fd(struct call *call, int fd, uint64_t address, uint32_t width)
{
	call->fd = fd;
	call->fd_address = address;
	call->fd_width = width;
}

int call_fstat(struct call *call, int fd, struct stat *st)
{
	char name[sizeof("fd/-2147483648")];

	for (size_t i = 0; i < call->described_count; i++) {
		const struct descriptor_status *status = &call->described[i];

		if (status->fd != fd)
			continue;
		*st = (struct stat){ .st_mode = status->mode,
				     .st_dev = status->device,
				     .st_ino = status->inode };
		return status->mode ? 0 : -EBADF;
	}
	snprintf(name, sizeof(name), "fd/%d", fd);
	if (!fstatat(call->process->proc_fd, name, st, 0))
		return 0;
	/* Linux hides the descriptors of another user's process, and of one that is not dumpable.
	 */
	if (errno != ENOENT && fd >= 0)
		call->wanted_fd = (uint32_t)fd + 1;
	return -EBADF;
}

struct file *call_file(struct call *call, int fd, enum file_kind kind)
{
	struct stat st;

	if (call_fstat(call, fd, &st) || file_kind_of(st.st_mode) != kind)
		return NULL;
	return kernel_file(call->kernel, st.st_ino, kind);
}
