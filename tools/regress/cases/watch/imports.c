/* Points the libraries' imports at the suite's hooks. The suite's own calls stay as they are. */
#include "tools/regress/cases/watch/watch.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/regress/rig.h"
#include "verbs/preload/loader/object.h"

static void redirect_to(const struct hook *hooks, struct elf_import import)
{
	void *page = (void *)align_down((uintptr_t)import.slot, getpagesize());

	for (const struct hook *hook = hooks; hook->name; hook++) {
		if (strcmp(hook->name, import.name) != 0)
			continue;
		RIG_OK(mprotect(page, getpagesize(), PROT_READ | PROT_WRITE));
		*import.slot = hook->function;
	}
}

static void redirect(const struct elf_object *object, struct elf_import import)
{
	redirect_to(heap_hooks, import);
	redirect_to(lock_hooks, import);
}

/* A provider goes by its own name if libibverbs or a tool has linked it, and by -rdmav if not. */
static int watch_object(struct dl_phdr_info *info, size_t size, void *unused)
{
	static const char *const libraries[] = { "libibverbs.so", "libmlx5", "libhns" };
	struct elf_object object = elf_object_of_headers(info);

	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		if (strstr(object.name, libraries[i]))
			elf_object_imports(&object, redirect);
	return 0;
}

void watch_libraries(void)
{
	dl_iterate_phdr(watch_object, NULL);
}

char *watch_place(const void *address)
{
	Dl_info info;

	if (!dladdr(address, &info))
		return xasprintf("%p", address);
	return xasprintf("%s+%#tx", basename(info.dli_fname),
			 (const char *)address - (const char *)info.dli_fbase);
}
