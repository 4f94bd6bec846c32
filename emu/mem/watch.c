#include "emu/mem/watch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/vfs.h>

/* From Linux 6.7, which older headers lack. With it, any kind of mapping can be registered. */
#define FEATURE_WP_ASYNC (1 << 15)
#define EVENTS (UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP)

#define DEFAULT_MAX_MAP_COUNT 65530

/* A file's first line, or an empty string. */
static void read_line(int dir, const char *path, char *line, size_t size)
{
	int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, line, size - 1);

	line[MAX(length, 0)] = '\0';
	if (fd >= 0)
		close(fd);
}

/*
 * A watched mapping does not merge with a later neighbour, as it otherwise would. So that this
 * never costs the client its last mapping, watching stops at half of what it may have.
 */
static uint64_t max_watched_count(void)
{
	char line[32];
	uint64_t limit;

	read_line(AT_FDCWD, "/proc/sys/vm/max_map_count", line, sizeof(line));
	limit = strtoull(line, NULL, 10);
	return (limit && limit < DEFAULT_MAX_MAP_COUNT ? limit : DEFAULT_MAX_MAP_COUNT) / 2;
}

static int enable_events(int fd)
{
	struct uffdio_api api = { .api = UFFD_API, .features = EVENTS | FEATURE_WP_ASYNC };
	struct statfs fs;

	/* Another kind of file could make an ioctl wait. */
	if (fstatfs(fd, &fs) || fs.f_type != ANON_INODE_FS_MAGIC)
		return -EINVAL;
	if (ioctl(fd, UFFDIO_API, &api)) {
		api = (struct uffdio_api){ .api = UFFD_API, .features = EVENTS };
		if (ioctl(fd, UFFDIO_API, &api))
			return -errno;
	}
	if (!(api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP))
		return -EOPNOTSUPP;
	return fcntl(fd, F_SETFL, O_NONBLOCK) ? -errno : 0;
}

void watch_open(struct watch *watch, const struct process *process, int fd)
{
	*watch = (struct watch){
		.process = process,
		.fd = fd,
		.error = fd < 0 ? -fd : -enable_events(fd),
		.max_count = max_watched_count(),
	};
	if (watch->error)
		watch_close(watch);
}

void watch_close(struct watch *watch)
{
	if (watch->fd >= 0)
		close(watch->fd);
	watch->fd = -1;
}

static int add_range(const struct watch *watch, uint64_t start, uint64_t end)
{
	struct uffdio_register request = { .range = { start, end - start },
					   .mode = UFFDIO_REGISTER_MODE_WP };

	return ioctl(watch->fd, UFFDIO_REGISTER, &request) ? -errno : 0;
}

#define CONSEQUENCE                                                                                \
	"If registered memory is released by a raw system call or inside libc, DMA can reach its " \
	"next owner"

static void report_once(struct watch *watch, struct host *host, const struct refusal *line)
{
	if (!watch->reported)
		host->ops->explain(host, watch->process->id, line->kind, line->name, line->text);
	watch->reported = true;
}

void watch_add(struct watch *watch, const struct mapping *mapping, struct host *host)
{
	struct refusal line;

	watch->uncounted++;
	if (watch->error) {
		refuse_as(
			&line, NOTE_EMULATOR, "releases-unwatched", 0,
			"this process cannot have a userfaultfd (%s). " CONSEQUENCE
			"; deregister first, or use a kernel and a sandbox that offer one with write protection",
			strerror(watch->error));
		report_once(watch, host, &line);
	} else if (watch->crowded) {
		refuse_as(&line, NOTE_EMULATOR, "releases-unwatched", 0,
			  "this process has over %lu mappings, so rnicemu watches no more of "
			  "them. " CONSEQUENCE "; deregister first",
			  (unsigned long)watch->max_count);
		report_once(watch, host, &line);
	} else if (!mapping->guessed) {
		/* This fails if the client's own monitor has it, or for a file before Linux 6.7. */
		add_range(watch, mapping->start, mapping->end);
	}
}

static void yield_mapping(const struct watch *watch, const struct mapping *mapping, uint64_t start,
			  uint64_t end)
{
	struct uffdio_range part = { .start = MAX(start, mapping->start) };

	part.len = MIN(end, mapping->end) - part.start;
	/* Older kernels let one userfaultfd unregister another's range, so see whose it is. */
	if (!add_range(watch, part.start, part.start + part.len))
		ioctl(watch->fd, UFFDIO_UNREGISTER, &part);
}

static void change_range(struct watch *watch, uint64_t start, uint64_t end, bool yield)
{
	const struct mapping *mapping;
	struct mappings mappings;

	if (watch->fd < 0)
		return;
	mappings_open(&mappings, watch->process);
	mappings_rewind(&mappings);
	for (uint64_t at = start; at < end; at = mapping->end) {
		mapping = mappings_from(&mappings, at);
		if (!mapping || mapping->start >= end)
			break;
		if (yield)
			yield_mapping(watch, mapping, at, end);
		else
			add_range(watch, mapping->start, mapping->end);
	}
	mappings_close(&mappings);
}

void watch_yield(struct watch *watch, uint64_t start, uint64_t end)
{
	change_range(watch, start, end, true);
}

void watch_reclaim(struct watch *watch, uint64_t start, uint64_t end)
{
	change_range(watch, start, end, false);
}

void watch_count_mappings(struct watch *watch)
{
	if (watch->fd < 0 || watch->uncounted <= watch->max_count / 8)
		return;
	watch->uncounted = 0;
	watch->crowded = mappings_exceed(watch->process, watch->max_count);
}

bool watch_is_changing(const struct watch *watch)
{
	struct uffdio_writeprotect nothing = { 0 };

	/* The kernel looks for a change before it refuses the empty range. */
	return watch->fd >= 0 && ioctl(watch->fd, UFFDIO_WRITEPROTECT, &nothing) && errno == EAGAIN;
}

static enum page_fate fate_under(uint64_t advice)
{
	if (advice == MADV_FREE)
		return FATE_KEPT;
	return advice == MADV_REMOVE ? FATE_GONE : FATE_PRIVATE_GONE;
}

/* The line is the number of the call and then its arguments, or a word if the thread is running. */
static bool parse_advice(char *line, struct release *call)
{
	if (strtol(line, &line, 10) != SYS_madvise)
		return false;
	call->start = strtoull(line, &line, 16);
	call->end = call->start + strtoull(line, &line, 16);
	call->fate = fate_under((uint32_t)strtoull(line, NULL, 16));
	return true;
}

void watch_find_advice(const struct watch *watch, struct advice_calls *advice)
{
	char path[NAME_MAX + sizeof("/syscall")], line[256];
	const struct dirent *thread;
	DIR *threads;
	int fd;

	advice->count = 0;
	fd = openat(watch->process->proc_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return;
	threads = fdopendir(fd);
	if (!threads) {
		close(fd);
		return;
	}
	while (advice->count < ARRAY_SIZE(advice->calls) && (thread = readdir(threads))) {
		if (thread->d_name[0] == '.')
			continue;
		snprintf(path, sizeof(path), "%s/syscall", thread->d_name);
		read_line(dirfd(threads), path, line, sizeof(line));
		advice->count += parse_advice(line, &advice->calls[advice->count]);
	}
	closedir(threads);
}

/* An unknown call is taken for MADV_DONTNEED, which is by far the most common. */
static enum page_fate advised_fate(const struct advice_calls *advice, uint64_t address)
{
	for (unsigned int i = 0; i < advice->count; i++)
		if (advice->calls[i].start <= address && address < advice->calls[i].end)
			return advice->calls[i].fate;
	return FATE_PRIVATE_GONE;
}

bool watch_read(struct watch *watch, const struct advice_calls *advice, struct release *release)
{
	struct uffd_msg message;

	/* The client may have kept a descriptor, and changed the flags that the two share. */
	fcntl(watch->fd, F_SETFL, O_NONBLOCK);
	if (read(watch->fd, &message, sizeof(message)) != sizeof(message))
		return false;
	*release = (struct release){ message.arg.remove.start, message.arg.remove.end, FATE_GONE };
	switch (message.event) {
	case UFFD_EVENT_UNMAP:
		return true;
	case UFFD_EVENT_REMOVE:
		release->fate = advised_fate(advice, release->start);
		return true;
	case UFFD_EVENT_REMAP:
		release->start = message.arg.remap.from;
		release->end = release->start + message.arg.remap.len;
		return true;
	default:
		return false;
	}
}
