/*
 * System calls on the daemon's files. Where it can, a hook makes the real call first and looks
 * closer only when it ends as it would on one of our pipes, so other descriptors pay nothing.
 */
#include "verbs/preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/rdma_user_ioctl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "verbs/preload/loader/loader.h"

ssize_t __read_chk(int fd, void *buf, size_t count, size_t room);

enum file_kind fd_kind(int fd, uint64_t *inode)
{
	int saved_errno = errno;
	struct stat st;

	if (raw_fstat(fd, &st)) {
		errno = saved_errno;
		return FILE_FOREIGN;
	}
	if (inode)
		*inode = st.st_ino;
	return file_kind_of(st.st_mode);
}

static int64_t with_errno(int64_t result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

int device_open(const char *name, int flags)
{
	int fd = -1;

	if (with_errno(daemon_call((struct request){ .op = REQUEST_OPEN }, name, &fd)) < 0)
		return -1;
	rebind_provider_mmap();
	if (!(flags & O_CLOEXEC))
		fcntl(fd, F_SETFD, 0);
	if (flags & O_NONBLOCK)
		fcntl(fd, F_SETFL, O_NONBLOCK);
	return fd;
}

void *device_mmap(void *addr, size_t length, int prot, int flags, uint64_t inode, uint64_t offset)
{
	struct request request = {
		.op = REQUEST_MMAP, .inode = inode, .address = offset, .length = length
	};
	int fd = -1;
	int64_t start = with_errno(daemon_call(request, NULL, &fd));
	long mapping;

	if (start < 0)
		return MAP_FAILED;
	mapping = syscall(SYS_mmap, addr, length, prot, flags, fd, start);
	syscall(SYS_close, fd);
	return (void *)mapping;
}

EXPORT int ioctl(int fd, unsigned long number, ...)
{
	uint64_t inode;
	void *argument;
	va_list args;

	va_start(args, number);
	argument = va_arg(args, void *);
	va_end(args);
	if ((uint32_t)number != RDMA_VERBS_IOCTL || fd_kind(fd, &inode) != FILE_UVERBS)
		return foreign_ioctl(fd, number, argument);
	/* A provider learns from a command's answer what to map. */
	keep_provider_mmap();
	return (int)with_errno(daemon_ioctl(inode, argument));
}

static void drop_reference(void *fd)
{
	close(*(int *)fd);
}

static int64_t write_command(int fd, struct request request)
{
	int64_t result;
	char signal;

	/* The read brings O_NONBLOCK, signals and cancellation with it. */
	while ((result = daemon_call(request, NULL, NULL)) == -EAGAIN)
		if (REAL(read)(fd, &signal, 1) < 0)
			return -errno;
	return result;
}

EXPORT ssize_t write(int fd, const void *buf, size_t count)
{
	struct request request = { .op = REQUEST_WRITE,
				   .address = (uintptr_t)buf,
				   .length = count };
	int saved_errno = errno, reference;
	int64_t result = REAL(write)(fd, buf, count);

	if (result >= 0 || errno != EBADF || fd_kind(fd, &request.inode) != FILE_RDMA_CM)
		return result;
	/* As in the kernel, the call keeps the file open even if another thread closes it. */
	reference = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (reference < 0)
		return -1;
	pthread_cleanup_push(drop_reference, &reference);
	result = write_command(reference, request);
	pthread_cleanup_pop(true);
	errno = saved_errno;
	return with_errno(result);
}

/* The end of an event file means that the daemon is gone. Its mode remembers who was told. */
static ssize_t at_end_of_events(int fd, enum file_kind kind, void *buf, size_t count)
{
	struct ib_uverbs_async_event_desc fatal = { .event_type = IBV_EVENT_DEVICE_FATAL };
	struct stat st;

	contexts_check_daemon();
	if (kind != FILE_ASYNC_EVENTS || count < sizeof(fatal) || raw_fstat(fd, &st) ||
	    !(st.st_mode & S_IWUSR))
		return with_errno(-EIO);
	fchmod(fd, st.st_mode & ~(S_IFMT | S_IWUSR));
	memcpy(buf, &fatal, sizeof(fatal));
	return sizeof(fatal);
}

static ssize_t after_read(int fd, void *buf, size_t count, ssize_t result)
{
	const struct client_page *page = client_page;
	enum file_kind kind;

	if (!wake_page || (result && !(page && page->notes_waiting)))
		return result;
	kind = fd_kind(fd, NULL);
	if (kind != FILE_ASYNC_EVENTS && kind != FILE_COMP_CHANNEL)
		return result;
	if (!result && count)
		return at_end_of_events(fd, kind, buf, count);
	collect_notes();
	return result;
}

EXPORT ssize_t read(int fd, void *buf, size_t count)
{
	return after_read(fd, buf, count, REAL(read)(fd, buf, count));
}

EXPORT ssize_t __read_chk(int fd, void *buf, size_t count, size_t room)
{
	return after_read(fd, buf, count, REAL(__read_chk)(fd, buf, count, room));
}

/* The daemon would notice by itself, but the caller may reuse the objects' memory at once. */
EXPORT int close(int fd)
{
	struct request request = { .op = REQUEST_CLOSED };
	bool ours = client_page && fd_kind(fd, &request.inode);
	int result = REAL(close)(fd);

	if (ours && daemon_attached())
		daemon_call(request, NULL, NULL);
	return result;
}
