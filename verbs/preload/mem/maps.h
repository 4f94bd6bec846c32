/* Reads /proc/self/maps with no allocation, since a signal handler may be the caller. */
#pragma once

#include "verbs/preload/mem/announce.h"

struct maps_reader {
	int fd;
	size_t next, length;
	char bytes[1024];
};

struct file_mapping {
	struct range range;
	uint64_t offset, inode;
	dev_t device;
	bool is_segment, is_shared_writable;
};

void open_maps(struct maps_reader *maps);
/* Keeps errno. */
void close_maps(const struct maps_reader *maps);
/* The next one, by address. False at the end. */
bool read_mapping(struct maps_reader *maps, struct file_mapping *mapping);
