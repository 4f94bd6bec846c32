#include "verbs/file.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <search.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "util/shortage.h"
#include "verbs/kernel.h"

#define MAPPING_CHECK_PERIOD (100 * MSEC)

static int compare_inodes(const void *a, const void *b)
{
	uint64_t x = ((const struct file *)a)->inode, y = ((const struct file *)b)->inode;

	return (x > y) - (x < y);
}

struct file *kernel_file(const struct kernel *kernel, uint64_t inode, enum file_kind kind)
{
	struct file key = { .inode = inode };
	struct file **found = tfind(&key, &kernel->files_by_inode, compare_inodes);

	return found && (!kind || (*found)->kind == kind) ? *found : NULL;
}

int file_open_for_mapping(struct file *file, int memfd)
{
	struct flock lock = { .l_type = F_RDLCK };
	char path[32];
	int fd, err;

	/* A lock on an open file of its own lasts until the last mapping of that is gone. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", memfd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (fcntl(fd, F_OFD_SETLK, &lock)) {
		err = -errno;
		close(fd);
		return err;
	}
	file->mapped_fd = memfd;
	return fd;
}

static bool is_mapped(const struct file *file)
{
	struct flock lock = { .l_type = F_WRLCK };

	return file->mapped_fd >= 0 && !fcntl(file->mapped_fd, F_OFD_GETLK, &lock) &&
	       lock.l_type != F_UNLCK;
}

/* The write end of a pipe polls as readable only through the error of having no reader. */
static void on_hangup(evutil_socket_t fd, short what, void *file)
{
	kernel_file_closed(file);
}

/* Nothing announces the end of a mapping. */
static void look_again_later(struct file *file)
{
	event_del(file->hangup);
	evtimer_assign(file->hangup, file->kernel->base, on_hangup, file);
	evtimer_add(file->hangup, &(struct timeval){ .tv_usec = MAPPING_CHECK_PERIOD / USEC });
}

void kernel_file_closed(struct file *file)
{
	struct pollfd pipe = { .fd = file->fd };

	if (poll(&pipe, 1, 0) != 1 || !(pipe.revents & POLLERR))
		return;
	if (is_mapped(file))
		look_again_later(file);
	else
		file->ops->release(file);
}

int file_init(struct file *file, struct kernel *kernel, enum file_kind kind,
	      const struct file_ops *ops, struct refusal *why)
{
	struct stat st;
	int ends[2], err;

	if (pipe2(ends, O_CLOEXEC))
		return refuse_descriptor(why, errno);
	if (descriptor_is_reserved(ends[1], RESERVE_FROM_OBJECTS)) {
		err = refuse_descriptor(why, EMFILE);
		goto close_ends;
	}
	if (fchmod(ends[0], (FILE_MARK & ~S_IFMT) | kind) || fstat(ends[0], &st) ||
	    fcntl(ends[1], F_SETFL, O_NONBLOCK)) {
		err = refuse_descriptor(why, errno);
		goto close_ends;
	}
	*file = (struct file){
		.kernel = kernel,
		.ops = ops,
		.kind = kind,
		.inode = st.st_ino,
		.fd = ends[1],
		.mapped_fd = -1,
		.hangup = event_new(kernel->base, ends[1], EV_READ | EV_PERSIST, on_hangup, file),
	};
	if (!file->hangup)
		goto refuse;
	if (event_add(file->hangup, NULL) ||
	    !tsearch(file, &kernel->files_by_inode, compare_inodes))
		goto free_event;
	LIST_INSERT_HEAD(&kernel->files, file, link);
	return ends[0];

free_event:
	event_free(file->hangup);
refuse:
	err = refuse_memory(why, "a file");
close_ends:
	close(ends[0]);
	close(ends[1]);
	return err;
}

void file_fini(struct file *file)
{
	tdelete(file, &file->kernel->files_by_inode, compare_inodes);
	LIST_REMOVE(file, link);
	event_free(file->hangup);
	close(file->fd);
	file->fd = -1;
}

void file_signal(struct file *file)
{
	/* A full pipe is readable already. */
	ssize_t written = write(file->fd, "", 1);

	(void)written;
}

size_t file_take_back(struct file *file, void *buf, size_t size)
{
	char path[32];
	ssize_t length;
	int unread, reader;

	if (ioctl(file->fd, FIONREAD, &unread) || !unread)
		return 0;
	/* Keeping a read end open would hide the application's close. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file->fd);
	reader = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (reader < 0)
		return 0;
	length = read(reader, buf, size);
	close(reader);
	return MAX(length, 0);
}

void file_clear(struct file *file)
{
	char signals[4096];

	while (file_take_back(file, signals, sizeof(signals)) == sizeof(signals))
		;
}
