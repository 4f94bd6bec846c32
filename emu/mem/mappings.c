#include "emu/mem/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "emu/mem/layout.h"

/* Linux 6.11's PROCMAP_QUERY, which older headers lack. Its cost does not grow with the table. */
struct vma_query {
	uint64_t size, query_flags, address;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t dev_major, dev_minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define VMA_QUERY _IOWR('f', 17, struct vma_query)
#define VMA_READABLE 1
#define VMA_WRITABLE 2
#define VMA_SHARED 8
#define VMA_COVERING_OR_NEXT 0x10

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)

void mappings_open(struct mappings *mappings, const struct process *process)
{
	*mappings =
		(struct mappings){ .process = process, .maps = process_open_proc(process, "maps") };
}

void mappings_close(struct mappings *mappings)
{
	if (mappings->maps)
		fclose(mappings->maps);
	if (mappings->pagemap)
		fclose(mappings->pagemap);
	mappings->maps = mappings->pagemap = NULL;
}

void mappings_rewind(struct mappings *mappings)
{
	mappings->current = (struct mapping){ 0 };
	mappings->unread = true;
}

/* "major:minor", and moves past it. */
static dev_t parse_device(char **at, int base)
{
	unsigned int major = strtoul(*at, at, base);

	return makedev(major, **at == ':' ? strtoul(*at + 1, at, base) : 0);
}

/* "start-end perms offset device inode name" */
static bool parse_mapping(char *line, struct mapping *mapping)
{
	char *at;

	mapping->start = strtoull(line, &at, 16);
	if (*at != '-')
		return false;
	mapping->end = strtoull(at + 1, &at, 16);
	mapping->readable = at[1] == 'r';
	mapping->writable = at[2] == 'w';
	mapping->shared = at[4] == 's';
	for (int field = 0; at && field < 2; field++)
		at = strchr(at + 1, ' ');
	if (at)
		mapping->device = parse_device(&at, 16);
	mapping->inode = at ? strtoull(at, NULL, 10) : 0;
	mapping->anonymous = at && !mapping->inode;
	mapping->page_size = system_page_size();
	return true;
}

/* smaps walks every page table, so it is read only for what could be hugetlb memory. */
static void find_page_size(const struct process *process, struct mapping *mapping)
{
	static const char label[] = "KernelPageSize:";
	struct mapping seen = { 0 }, next;
	char *line = NULL;
	size_t size = 0;
	FILE *smaps;

	if (mapping->anonymous || (mapping->start | mapping->end) % BLOCK_BYTES)
		return;
	smaps = process_open_proc(process, "smaps");
	if (!smaps)
		return;
	while (seen.start <= mapping->start && getline(&line, &size, smaps) > 0) {
		if (parse_mapping(line, &next))
			seen = next;
		else if (seen.start == mapping->start && !strncmp(line, label, strlen(label)))
			mapping->page_size = strtoull(line + strlen(label), NULL, 10) * KiB;
	}
	free(line);
	fclose(smaps);
}

static void read_text(struct mappings *mappings, uint64_t address)
{
	struct mapping *current = &mappings->current;
	char *line = NULL;
	size_t size = 0;

	if (mappings->unread) {
		fflush(mappings->maps);
		rewind(mappings->maps);
	}
	while (current->end <= address && getline(&line, &size, mappings->maps) > 0)
		mappings->unread &= !parse_mapping(line, current);
	free(line);
	if (mappings->unread)
		mappings_close(mappings);
	else if (address < current->end)
		find_page_size(mappings->process, current);
}

static void query(struct mappings *mappings, uint64_t address)
{
	struct vma_query vma = { .size = sizeof(vma),
				 .query_flags = VMA_COVERING_OR_NEXT,
				 .address = address };

	if (ioctl(fileno(mappings->maps), VMA_QUERY, &vma))
		mappings->text_only = errno != ENOENT;
	else
		mappings->current = (struct mapping){
			.start = vma.start,
			.end = vma.end,
			.page_size = vma.page_size,
			.device = makedev(vma.dev_major, vma.dev_minor),
			.inode = vma.inode,
			.readable = vma.flags & VMA_READABLE,
			.writable = vma.flags & VMA_WRITABLE,
			.shared = vma.flags & VMA_SHARED,
			.anonymous = !vma.inode,
		};
}

/* A process that is not dumpable shows no mappings: one byte has to speak for its block. */
static void probe(struct mappings *mappings, uint64_t address)
{
	uint8_t byte;

	if (!process_read(mappings->process, address, &byte, sizeof(byte)))
		mappings->current = (struct mapping){
			.start = address,
			.end = align_up(address + 1, BLOCK_BYTES),
			.page_size = system_page_size(),
			.readable = true,
			.writable = true,
			.guessed = true,
		};
}

const struct mapping *mappings_from(struct mappings *mappings, uint64_t address)
{
	const struct mapping *current = &mappings->current;

	if (address >= current->end) {
		if (mappings->maps && !mappings->text_only)
			query(mappings, address);
		if (mappings->maps && mappings->text_only)
			read_text(mappings, address);
		if (!mappings->maps)
			probe(mappings, address);
	}
	return address < current->end ? current : NULL;
}

const struct mapping *mappings_at(struct mappings *mappings, uint64_t address)
{
	const struct mapping *mapping = mappings_from(mappings, address);

	return mapping && mapping->start <= address ? mapping : NULL;
}

static bool is_memory_file_system(const char *type)
{
	static const char *const types[] = { "tmpfs ", "hugetlbfs ", "ramfs ", "devtmpfs ",
					     "rootfs " };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (!strncmp(type, types[i], strlen(types[i])))
			return true;
	return false;
}

/* A line is "id parent major:minor ... - type ...". The kernel's own mounts, all memory, have none.
 */
bool mapping_is_written_back(const struct process *process, const struct mapping *mapping)
{
	bool is_written_back = major(mapping->device);
	FILE *mounts = is_written_back ? NULL : process_open_proc(process, "mountinfo");
	char *line = NULL;
	size_t size = 0;

	if (!mounts)
		return is_written_back;
	while (getline(&line, &size, mounts) > 0) {
		char *at = strchr(line, ' '), *type = strstr(line, " - ");

		at = at ? strchr(at + 1, ' ') : NULL;
		if (at && type && parse_device(&at, 10) == mapping->device) {
			is_written_back = !is_memory_file_system(type + strlen(" - "));
			break;
		}
	}
	free(line);
	fclose(mounts);
	return is_written_back;
}

bool mappings_exceed(const struct process *process, uint64_t count)
{
	FILE *maps = process_open_proc(process, "maps");
	uint64_t lines = 0;
	char *line = NULL;
	size_t size = 0;

	if (!maps)
		return false;
	while (lines <= count && getline(&line, &size, maps) > 0)
		lines++;
	free(line);
	fclose(maps);
	return lines > count;
}

static enum page_presence presence_of(const struct mapping *mapping, const uint64_t *entry)
{
	if (!mapping)
		return PRESENCE_UNTOUCHED;
	if (!entry || *entry & PAGEMAP_PRESENT)
		return PRESENCE_IN_MEMORY;
	return mapping->anonymous && !(*entry & PAGEMAP_SWAPPED) ? PRESENCE_UNTOUCHED :
								   PRESENCE_ABSENT;
}

/* Gives an entry for each HOST_PAGE. False if /proc keeps them from us. */
static bool read_pagemap(FILE *pagemap, uint64_t address, unsigned int count, uint64_t *entries)
{
	uint64_t system_page = system_page_size(), first = address / system_page;
	ssize_t size = pages_spanned(address, count * HOST_PAGE, system_page) * sizeof(*entries);

	if (!pagemap || pread(fileno(pagemap), entries, size, first * sizeof(*entries)) != size)
		return false;
	while (count--)
		entries[count] = entries[(address + count * HOST_PAGE) / system_page - first];
	return true;
}

void mappings_presence(struct mappings *mappings, uint64_t address, unsigned int count,
		       enum page_presence *presence)
{
	uint64_t entries[BLOCK_PAGES];
	FILE *pagemap = process_open_proc(mappings->process, "pagemap");
	bool known = read_pagemap(pagemap, address, count, entries);

	for (unsigned int i = 0; i < count; i++, address += HOST_PAGE)
		presence[i] =
			presence_of(mappings_at(mappings, address), known ? &entries[i] : NULL);
	if (pagemap)
		fclose(pagemap);
}

void mappings_resident(struct mappings *mappings, uint64_t address, unsigned int count,
		       bool *resident)
{
	uint64_t entries[BLOCK_PAGES];
	bool known;

	if (!mappings->pagemap)
		mappings->pagemap = process_open_proc(mappings->process, "pagemap");
	known = read_pagemap(mappings->pagemap, address, count, entries);
	for (unsigned int i = 0; i < count; i++)
		resident[i] = !known || entries[i] & PAGEMAP_PRESENT;
}
