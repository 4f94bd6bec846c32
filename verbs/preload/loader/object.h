/*
 * The dynamic symbols of a loaded ELF object. They are read here because dlsym() discards the
 * program's pending dlerror(), takes the loader's lock, and may call an allocator that is in the
 * middle of calling us. Nothing here allocates, locks or changes errno.
 */
#pragma once

#include <link.h>
#include <stdbool.h>

struct elf_object {
	ElfW(Addr) base;
	const ElfW(Dyn) * dynamic;
	const char *name; /* of its file, without the folder */
	const char *strings;
	const ElfW(Sym) * symbols;
	const ElfW(Versym) * versions;
	const uint32_t *gnu_hash, *sysv_hash;
	struct {
		const ElfW(Rela) * entries;
		size_t bytes;
	} relocations[2]; /* those of the PLT, and the others */
};

struct elf_object elf_object_of_map(const struct link_map *map);
struct elf_object elf_object_of_headers(const struct dl_phdr_info *info);
/* The default version of a function that the object defines, or NULL. */
void *elf_object_function(const struct elf_object *object, const char *name);

/* A word of the global offset table, through which an object calls the function `name`. */
struct elf_import {
	const char *name;
	void **slot;
};

/* Visits the imports that the loader has relocated, though it may have yet to bind them. */
void elf_object_imports(const struct elf_object *object,
			void (*visit)(const struct elf_object *object, struct elf_import import));
