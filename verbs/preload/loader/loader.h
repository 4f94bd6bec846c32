/* What keeps the preload between a program and its libraries, however they were loaded. */
#pragma once

#include "verbs/preload/preload.h"

struct elf_object;

/* Not strncmp(), which a sanitizer cannot serve while it is looking up its own functions. */
static inline bool has_prefix(const char *text, const char *prefix)
{
	while (*prefix && *prefix == *text) {
		prefix++;
		text++;
	}
	return !*prefix;
}

/* The preload's own function of that name, whatever comes before it; or NULL. */
void *own_symbol(const char *name);
/* The definition that follows the preload's among the libraries loaded so far; or NULL. */
void *loaded_next_symbol(const char *name);
/* Whether no library, nor the program, defines the function before the preload does. */
bool is_first_definition(const char *name);
/* Whether it is a function of libibverbs or of a provider, going by its name. */
bool is_verb_name(const char *name);
bool is_provider(const struct elf_object *object);
bool is_provider_code(const void *address);

/* Points libraries that were loaded with RTLD_DEEPBIND at the preload. */
void rebind_deep_libraries(void);
/*
 * A provider maps its UAR with mmap(), which an allocator or a registration cache may have taken
 * for itself and sent straight to the kernel. The first finds the providers' calls and points them
 * at the preload. The second is quick, and does so again if they have been taken back since.
 */
void rebind_provider_mmap(void);
void keep_provider_mmap(void);
