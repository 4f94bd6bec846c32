/* The calls that take pages from a file or a System V segment, of which the watch hears nothing. */
#include "verbs/preload/mem/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/shm.h>

/* A call that takes the pages from `start` up to `end` out of a file. */
struct hole {
	struct stat file;
	uint64_t start, end;
	enum page_fate fate;
	int (*make)(const struct hole *hole);
	int saved_errno;

	/* The call's arguments. */
	int fd, mode;
	const char *path;
	off64_t offset, length;
};

static struct range pause_next_mapping(struct maps_reader *maps, const struct hole *hole)
{
	struct range paused = NO_RANGE;
	struct file_mapping mapping;

	while (!paused.end && read_mapping(maps, &mapping)) {
		uint64_t size = mapping.range.end - mapping.range.start;
		uint64_t start = MAX(hole->start, mapping.offset);
		uint64_t end = MIN(hole->end, mapping.offset + size);
		uintptr_t base = mapping.range.start - mapping.offset;

		if (mapping.inode == hole->file.st_ino && mapping.device == hole->file.st_dev &&
		    start < end)
			paused = pause_dma((struct range){ base + start, base + end }, hole->fate);
	}
	return paused;
}

/* Each level of the recursion remembers one mapping of the hole that has pinned pages. */
static int pause_and_make(struct maps_reader *maps,
			  const struct hole *hole) // NOLINT(misc-no-recursion)
{
	struct range paused = pause_next_mapping(maps, hole);
	int result;

	if (!paused.end) {
		errno = hole->saved_errno;
		return hole->make(hole);
	}
	result = pause_and_make(maps, hole);
	finish_call(paused, !result);
	return result;
}

static bool may_change(const struct hole *hole)
{
	int forbidding =
		hole->fate == FATE_GONE ? F_SEAL_SHRINK : F_SEAL_WRITE | F_SEAL_FUTURE_WRITE;
	long seals;

	if (hole->path)
		return !syscall(SYS_faccessat, AT_FDCWD, hole->path, W_OK);
	seals = syscall(SYS_fcntl, hole->fd, F_GET_SEALS);
	return (syscall(SYS_fcntl, hole->fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
	       (seals < 0 || !(seals & forbidding));
}

static bool takes_pages(struct hole *hole)
{
	long err = hole->path ? syscall(SYS_newfstatat, AT_FDCWD, hole->path, &hole->file, 0) :
				raw_fstat(hole->fd, &hole->file);

	if (err)
		return false;
	hole->end = MIN(hole->end, page_up(hole->file.st_size));
	return hole->start < hole->end && may_change(hole);
}

static int make_hole(struct hole *hole)
{
	struct maps_reader maps;
	int result;

	hole->saved_errno = errno;
	if (!has_pins() || hole->offset < 0 || hole->length < 0 || !takes_pages(hole)) {
		errno = hole->saved_errno;
		return hole->make(hole);
	}
	open_maps(&maps);
	result = pause_and_make(&maps, hole);
	close_maps(&maps);
	return result;
}

static int call_fallocate(const struct hole *hole)
{
	return REAL(fallocate64)(hole->fd, hole->mode, hole->offset, hole->length);
}

static int allocate(int fd, int mode, off64_t offset, off64_t length)
{
	struct hole hole = { .fate = FATE_SHARED_GONE,
			     .make = call_fallocate,
			     .fd = fd,
			     .mode = mode,
			     .offset = offset,
			     .length = length };

	if (mode == (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)) {
		hole.start = page_up(offset);
		hole.end = page_down((uint64_t)offset + length);
	}
	return make_hole(&hole);
}

EXPORT int fallocate(int fd, int mode, off_t offset, off_t length)
{
	return allocate(fd, mode, offset, length);
}

EXPORT int fallocate64(int fd, int mode, off64_t offset, off64_t length)
{
	return allocate(fd, mode, offset, length);
}

static int call_truncate(const struct hole *hole)
{
	return REAL(truncate64)(hole->path, hole->length);
}

static int call_ftruncate(const struct hole *hole)
{
	return REAL(ftruncate64)(hole->fd, hole->length);
}

/* Unlike a punched hole, this also takes the pages that private mappings have copied. */
static int cut(int (*make)(const struct hole *), int fd, const char *path, off64_t length)
{
	struct hole hole = { .start = page_up(length),
			     .end = UINT64_MAX,
			     .fate = FATE_GONE,
			     .make = make,
			     .fd = fd,
			     .path = path,
			     .length = length };

	return make_hole(&hole);
}

EXPORT int ftruncate(int fd, off_t length)
{
	return cut(call_ftruncate, fd, NULL, length);
}

EXPORT int ftruncate64(int fd, off64_t length)
{
	return cut(call_ftruncate, fd, NULL, length);
}

EXPORT int truncate(const char *path, off_t length)
{
	return cut(call_truncate, -1, path, length);
}

EXPORT int truncate64(const char *path, off64_t length)
{
	return cut(call_truncate, -1, path, length);
}

static size_t segment_size(int id)
{
	struct shmid_ds segment;

	return shmctl(id, IPC_STAT, &segment) ? 0 : segment.shm_segsz;
}

/* In the list of mappings, a segment's id stands in the place of the inode. */
static struct range segment_at(const void *addr)
{
	struct file_mapping mapping;
	struct maps_reader maps;
	size_t length = 0;

	open_maps(&maps);
	while (!length && read_mapping(&maps, &mapping))
		if (mapping.is_segment && mapping.range.start == (uintptr_t)addr && !mapping.offset)
			length = segment_size((int)mapping.inode);
	close_maps(&maps);
	return range_at(addr, length);
}

EXPORT int shmdt(const void *addr)
{
	int saved_errno = errno, result;
	struct range paused = has_pins() ? pause_dma(segment_at(addr), FATE_GONE) : NO_RANGE;

	errno = saved_errno;
	result = REAL(shmdt)(addr);
	finish_call(paused, !result);
	return result;
}

EXPORT void *shmat(int id, const void *addr, int flags)
{
	const void *start = flags & SHM_RND ? (void *)page_down((uintptr_t)addr) : addr;
	struct range paused = NO_RANGE;
	void *result;

	if (flags & SHM_REMAP)
		paused = pause_dma(range_at(start, segment_size(id)), FATE_GONE);
	result = REAL(shmat)(id, addr, flags);
	finish_call(paused, (intptr_t)result != -1);
	return result;
}
