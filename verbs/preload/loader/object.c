#include "verbs/preload/loader/object.h"

#include "util/base.h"

/* In a symbol's version index: it is there only for programs linked against an older release. */
#define VERSION_HIDDEN 0x8000

/* The loader relocates the addresses in a dynamic section only where the section is writable. */
static const void *table_at(ElfW(Addr) base, ElfW(Addr) address)
{
	return (const void *)(address < base ? base + address : address);
}

static struct elf_object read_object(const char *path, ElfW(Addr) base, const ElfW(Dyn) * dynamic)
{
	struct elf_object object = { .base = base, .dynamic = dynamic, .name = path };

	for (const char *c = path; *c; c++)
		if (*c == '/')
			object.name = c + 1;
	for (const ElfW(Dyn) *entry = dynamic; entry && entry->d_tag != DT_NULL; entry++) {
		const void *table = table_at(base, entry->d_un.d_ptr);

		switch (entry->d_tag) {
		case DT_STRTAB:
			object.strings = table;
			break;
		case DT_SYMTAB:
			object.symbols = table;
			break;
		case DT_VERSYM:
			object.versions = table;
			break;
		case DT_GNU_HASH:
			object.gnu_hash = table;
			break;
		case DT_HASH:
			object.sysv_hash = table;
			break;
		case DT_JMPREL:
			object.relocations[0].entries = table;
			break;
		case DT_PLTRELSZ:
			object.relocations[0].bytes = entry->d_un.d_val;
			break;
		case DT_RELA:
			object.relocations[1].entries = table;
			break;
		case DT_RELASZ:
			object.relocations[1].bytes = entry->d_un.d_val;
			break;
		default:
			break;
		}
	}
	return object;
}

struct elf_object elf_object_of_map(const struct link_map *map)
{
	return read_object(map->l_name, map->l_addr, map->l_ld);
}

struct elf_object elf_object_of_headers(const struct dl_phdr_info *info)
{
	const ElfW(Dyn) *dynamic = NULL;

	for (unsigned int i = 0; i < info->dlpi_phnum; i++)
		if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
			dynamic = (const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
	return read_object(info->dlpi_name, info->dlpi_addr, dynamic);
}

/* Not strcmp(), which a sanitizer cannot serve while it is looking up its own functions. */
static bool is_same_name(const char *a, const char *b)
{
	while (*a && *a == *b) {
		a++;
		b++;
	}
	return *a == *b;
}

static bool defines(const struct elf_object *object, uint32_t index, const char *name)
{
	const ElfW(Sym) *symbol = &object->symbols[index];
	bool is_old_version = object->versions && object->versions[index] & VERSION_HIDDEN;

	return symbol->st_shndx != SHN_UNDEF && !is_old_version &&
	       is_same_name(object->strings + symbol->st_name, name);
}

static uint32_t find_by_gnu_hash(const struct elf_object *object, const char *name)
{
	const struct {
		uint32_t bucket_count, first_symbol, filter_words, filter_shift;
		ElfW(Addr) filter[];
	} *table = (const void *)object->gnu_hash;
	const uint32_t *buckets = (const void *)&table->filter[table->filter_words];
	const uint32_t *chains = buckets + table->bucket_count;
	uint32_t hash = 5381;

	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;
	for (uint32_t index = buckets[hash % table->bucket_count]; index != STN_UNDEF; index++) {
		if (defines(object, index, name))
			return index;
		/* The low bit marks a chain's last entry. */
		if (chains[index - table->first_symbol] & 1)
			break;
	}
	return STN_UNDEF;
}

/* Such tables are rare, and their second word says how many symbols there are. */
static uint32_t find_by_sysv_hash(const struct elf_object *object, const char *name)
{
	for (uint32_t index = 1; index < object->sysv_hash[1]; index++)
		if (defines(object, index, name))
			return index;
	return STN_UNDEF;
}

void *elf_object_function(const struct elf_object *object, const char *name)
{
	uint32_t index = STN_UNDEF;
	const ElfW(Sym) * symbol;
	void *address;

	if (object->gnu_hash)
		index = find_by_gnu_hash(object, name);
	else if (object->sysv_hash)
		index = find_by_sysv_hash(object, name);
	if (index == STN_UNDEF)
		return NULL;
	symbol = &object->symbols[index];
	address = (void *)(object->base + symbol->st_value);
	if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
		return ((void *(*)(uint64_t))address)(0);
	return address;
}

void elf_object_imports(const struct elf_object *object,
			void (*visit)(const struct elf_object *object, struct elf_import import))
{
	/* Until it is relocated, a slot holds 0 or a link-time address in the PLT, which is lower.
	 */
	uintptr_t lowest_relocated = (uintptr_t)object->dynamic - object->base;

	for (size_t t = 0; t < ARRAY_SIZE(object->relocations); t++) {
		const ElfW(Rela) *entries = object->relocations[t].entries;

		for (size_t i = 0; i < object->relocations[t].bytes / sizeof(*entries); i++) {
			const ElfW(Sym) *symbol = &object->symbols[ELF64_R_SYM(entries[i].r_info)];
			struct elf_import import = {
				.name = object->strings + symbol->st_name,
				.slot = (void **)(object->base + entries[i].r_offset),
			};

			if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !entries[i].r_addend &&
			    (uintptr_t)*import.slot >= lowest_relocated)
				visit(object, import);
		}
	}
}
