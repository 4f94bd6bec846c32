#include "verbs/preload/mem/rings.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "verbs/preload/loader/loader.h"
#include "verbs/preload/mem/maps.h"

#define SMALLEST_PAGE 4096

_Atomic uintptr_t ring_arena;

static struct {
	pthread_mutex_t lock;
	/* The attachment in which the arena was asked for. It serves no other, and no fork child.
	 */
	const struct client_page *_Atomic client;
	struct stat file;
	/* By a block's first page. The entries of its other pages, and of free ones, are zeros. */
	struct block {
		uint32_t pages;
		enum ring_allocator allocator;
	} blocks[RING_ARENA_SIZE / SMALLEST_PAGE];
} arena = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* The allocators that ask for it may run before a thread has any dynamic storage. */
static __thread enum ring_allocator expected __attribute__((tls_model("initial-exec")));

void rings_begin(enum ring_allocator allocator)
{
	expected = allocator;
}

void rings_end(void)
{
	expected = RINGS_PRIVATE;
}

static long map_inaccessible(uintptr_t address, size_t size, int flags, int fd)
{
	return syscall(SYS_mmap, address, size, PROT_NONE, flags, fd, 0);
}

static void open_arena(void)
{
	long start = map_inaccessible(0, RING_ARENA_SIZE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	struct request request = { .op = REQUEST_RING_ARENA, .address = start };
	int fd = -1;

	arena.client = client_page;
	if (start == -1)
		return;
	if (!daemon_call(request, NULL, &fd) && !raw_fstat(fd, &arena.file) &&
	    map_inaccessible(start, RING_ARENA_SIZE, MAP_SHARED | MAP_FIXED, fd) == start)
		ring_arena = start;
	else
		syscall(SYS_munmap, start, RING_ARENA_SIZE);
	if (fd >= 0)
		syscall(SYS_close, fd);
}

static bool arena_is_ours(void)
{
	return arena.client == client_page && daemon_attached();
}

/* The first run of that many free pages, or NULL. */
static struct block *find_room(size_t pages)
{
	size_t total = RING_ARENA_SIZE / getpagesize(), start = 0;

	for (size_t at = 0; at < total;) {
		if (arena.blocks[at].pages)
			start = at += arena.blocks[at].pages;
		else if (++at - start == pages)
			return &arena.blocks[start];
	}
	return NULL;
}

static void *take_block(enum ring_allocator allocator, size_t size)
{
	size_t page_size = getpagesize();
	struct block *block = ring_arena ? find_room(size / page_size) : NULL;
	void *address;

	if (!block)
		return NULL;
	address = (void *)(ring_arena + (block - arena.blocks) * page_size);
	if (syscall(SYS_mprotect, address, size, PROT_READ | PROT_WRITE))
		return NULL;
	*block = (struct block){ size / page_size, allocator };
	return memset(address, 0, size);
}

/* No other allocator may be given a ring to free. */
static bool can_take_back(enum ring_allocator allocator)
{
	return is_first_definition(allocator == RINGS_BY_MMAP ? "munmap" : "free");
}

void *ring_alloc(enum ring_allocator allocator, size_t size, const void *caller)
{
	bool is_whole_pages = size && size % getpagesize() == 0;
	int saved_errno = errno;
	void *address;

	/* A provider may call the application's own allocator. */
	if (allocator != expected || !is_whole_pages || !is_provider_code(caller))
		return NULL;
	if (!(arena.client ? arena_is_ours() : daemon_attached()) || !can_take_back(allocator))
		return NULL;
	pthread_mutex_lock(&arena.lock);
	if (!arena.client)
		open_arena();
	address = take_block(allocator, size);
	pthread_mutex_unlock(&arena.lock);
	errno = saved_errno;
	return address;
}

/* The pages go as if they were unmapped: an access faults, and the NIC keeps any that it has. */
static void give_back(struct block *block, void *address)
{
	size_t size = (size_t)block->pages * getpagesize();
	struct range paused = pause_dma(range_at(address, size), FATE_GONE);
	int saved_errno = errno;

	syscall(SYS_madvise, address, size, MADV_REMOVE);
	syscall(SYS_mprotect, address, size, PROT_NONE);
	errno = saved_errno;
	finish_call(paused, true);
	pthread_mutex_lock(&arena.lock);
	*block = (struct block){ 0 };
	pthread_mutex_unlock(&arena.lock);
}

bool ring_free(enum ring_allocator allocator, void *address)
{
	size_t offset = (uintptr_t)address - ring_arena;
	struct block *block;

	if (!may_be_ring(address) || offset % getpagesize())
		return false;
	block = &arena.blocks[offset / getpagesize()];
	if (block->allocator != allocator)
		return false;
	if (arena_is_ours())
		give_back(block, address);
	return true;
}

static void make_private(const struct file_mapping *mapping)
{
	uintptr_t start = mapping->range.start;
	size_t size = mapping->range.end - start;
	long copy;

	if (!mapping->is_shared_writable) {
		map_inaccessible(start, size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
		return;
	}
	copy = syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		       -1, 0);
	if (copy == -1)
		return;
	memcpy((void *)copy, (void *)start, size);
	syscall(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
}

/* The list of mappings knows which blocks ibv_fork_init() has kept from the child. */
void rings_unshare(void)
{
	struct file_mapping mapping;
	struct maps_reader maps;

	if (!ring_arena)
		return;
	open_maps(&maps);
	while (read_mapping(&maps, &mapping) && mapping.range.start < ring_arena + RING_ARENA_SIZE)
		if (mapping.inode == arena.file.st_ino && mapping.device == arena.file.st_dev)
			make_private(&mapping);
	close_maps(&maps);
}
