/* Finding the functions that the preload's hooks pass their calls on to. */
#include "verbs/preload/loader/loader.h"

#include <errno.h>
#include <gnu/lib-names.h>

#include "util/base.h"
#include "verbs/preload/loader/object.h"

static const struct {
	const char *prefix, *library;
} verb_libraries[] = {
	{ "ibv_", "libibverbs.so.1" },
	{ "mlx5dv_", "libmlx5.so.1" },
	{ "hnsdv_", "libhns.so.1" },
};

_Atomic unsigned int library_unloads;

static const char *library_of(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(verb_libraries); i++)
		if (has_prefix(name, verb_libraries[i].prefix))
			return verb_libraries[i].library;
	return NULL;
}

bool is_verb_name(const char *name)
{
	return library_of(name);
}

bool is_provider(const struct elf_object *object)
{
	return has_prefix(object->name, "libmlx5") || has_prefix(object->name, "libhns");
}

static int is_provider_at(struct dl_phdr_info *info, size_t size, void *address)
{
	struct elf_object object = elf_object_of_headers(info);

	for (unsigned int i = 0; is_provider(&object) && i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		uintptr_t offset = (uintptr_t)address - (info->dlpi_addr + segment->p_vaddr);

		if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
			return true;
	}
	return false;
}

bool is_provider_code(const void *address)
{
	return dl_iterate_phdr(is_provider_at, (void *)address);
}

static const struct link_map *own_map(void)
{
	const struct link_map *map = _r_debug.r_map;

	while (map->l_ld != _DYNAMIC)
		map = map->l_next;
	return map;
}

void *own_symbol(const char *name)
{
	struct elf_object self = elf_object_of_map(own_map());

	return elf_object_function(&self, name);
}

bool is_first_definition(const char *name)
{
	for (const struct link_map *map = own_map()->l_prev; map; map = map->l_prev) {
		struct elf_object object = elf_object_of_map(map);

		if (elf_object_function(&object, name))
			return false;
	}
	return true;
}

/* The objects up to libc came with the program and are never unloaded, so this needs no lock. */
static void *find_up_to_libc(const char *name)
{
	for (const struct link_map *map = own_map()->l_next; map; map = map->l_next) {
		struct elf_object object = elf_object_of_map(map);
		void *function = elf_object_function(&object, name);

		if (function || has_prefix(object.name, LIBC_SO))
			return function;
	}
	return NULL;
}

struct search {
	const char *name;
	bool past_preload;
	void *function;
};

static int search_object(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct elf_object object = elf_object_of_headers(info);
	struct search *search = arg;

	if (search->past_preload)
		search->function = elf_object_function(&object, search->name);
	search->past_preload |= object.dynamic == _DYNAMIC;
	return search->function != NULL;
}

/* Unlike RTLD_NEXT, this sees the libraries that were loaded with RTLD_LOCAL. */
void *loaded_next_symbol(const char *name)
{
	struct search search = { .name = name, .function = find_up_to_libc(name) };

	if (!search.function)
		dl_iterate_phdr(search_object, &search);
	return search.function;
}

void *next_symbol(const char *name)
{
	void *function = loaded_next_symbol(name);
	int saved_errno = errno;

	/* A weak reference binds to our hook even where the library is not loaded. */
	if (!function && is_verb_name(name) && dlopen(library_of(name), RTLD_LAZY))
		function = loaded_next_symbol(name);
	errno = saved_errno;
	return function;
}
