/* Calls that the loader or another library has bound past the preload, and that must reach it. */
#include "verbs/preload/loader/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "util/base.h"
#include "verbs/preload/loader/object.h"

/* Where the providers keep the address of mmap(): at most one slot of each kind in each. */
static struct {
	void **_Atomic slots[8];
	_Atomic unsigned int unloads; /* library_unloads when they were found */
	void *_Atomic ours;
} provider_mmap;

/* The table may be read-only, and mprotect() would race with others who write to it. */
static void bind_slot(void **slot, void *function)
{
	int saved_errno = errno, mem;

	if (*slot == function)
		return;
	mem = (int)syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_WRONLY | O_CLOEXEC);
	syscall(SYS_pwrite64, mem, &function, sizeof(function), (uintptr_t)slot);
	syscall(SYS_close, mem);
	errno = saved_errno;
}

static bool is_rdma_library(const struct elf_object *object)
{
	return is_provider(object) || has_prefix(object->name, "libibverbs.") ||
	       has_prefix(object->name, "librdmacm.");
}

/* Such a library has libc's malloc(), and our free() may lead to another allocator's. */
static bool is_allocator_call(const char *name)
{
	return !strcmp(name, "free") || !strcmp(name, "realloc") || !strcmp(name, "posix_memalign");
}

/* The library may load libibverbs by handle in its turn. */
static bool is_lookup(const char *name)
{
	return !strcmp(name, "dlsym") || !strcmp(name, "dlvsym");
}

static void rebind_import(const struct elf_object *object, struct elf_import import)
{
	bool is_wanted = is_verb_name(import.name) || is_lookup(import.name) ||
			 (is_rdma_library(object) && !is_allocator_call(import.name));
	void *hook = is_wanted ? own_symbol(import.name) : NULL;

	if (hook)
		bind_slot(import.slot, hook);
}

static int rebind_object(struct dl_phdr_info *info, size_t size, void *past_loader)
{
	struct elf_object object = elf_object_of_headers(info);

	/* The loader comes after libc, and what precedes it was not opened by the program. */
	if (*(bool *)past_loader)
		elf_object_imports(&object, rebind_import);
	else
		*(bool *)past_loader = info->dlpi_addr == _r_debug.r_ldbase;
	return 0;
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *loads)
{
	*(unsigned long long *)loads = info->dlpi_adds;
	return 1;
}

void rebind_deep_libraries(void)
{
	static _Atomic unsigned long long loads_seen;
	unsigned long long loads = 0;
	bool past_loader = false;

	dl_iterate_phdr(count_loads, &loads);
	if (loads == loads_seen)
		return;
	dl_iterate_phdr(rebind_object, &past_loader);
	loads_seen = loads;
}

static void remember_mmap_slot(const struct elf_object *object, struct elf_import import)
{
	if (strcmp(import.name, "mmap") != 0 && strcmp(import.name, "mmap64") != 0)
		return;
	bind_slot(import.slot, provider_mmap.ours);
	for (size_t i = 0; i < ARRAY_SIZE(provider_mmap.slots); i++) {
		void **held = NULL;

		if (atomic_compare_exchange_strong(&provider_mmap.slots[i], &held, import.slot) ||
		    held == import.slot)
			return;
	}
}

static int search_provider(struct dl_phdr_info *info, size_t size, void *unused)
{
	struct elf_object object = elf_object_of_headers(info);

	if (is_provider(&object))
		elf_object_imports(&object, remember_mmap_slot);
	return 0;
}

void rebind_provider_mmap(void)
{
	unsigned int unloads = library_unloads;

	if (provider_mmap.unloads != unloads)
		for (size_t i = 0; i < ARRAY_SIZE(provider_mmap.slots); i++)
			provider_mmap.slots[i] = NULL;
	provider_mmap.ours = own_symbol("mmap");
	dl_iterate_phdr(search_provider, NULL);
	provider_mmap.unloads = unloads;
}

void keep_provider_mmap(void)
{
	if (provider_mmap.unloads != library_unloads)
		rebind_provider_mmap();
	for (size_t i = 0; i < ARRAY_SIZE(provider_mmap.slots); i++) {
		void **slot = provider_mmap.slots[i];

		if (slot)
			bind_slot(slot, provider_mmap.ours);
	}
}
