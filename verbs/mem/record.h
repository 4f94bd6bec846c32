/* Doorbell records, of which a context pins each page once. */
#pragma once

#include "util/base.h"

struct command;

/* Zeros are no record. */
struct record {
	struct record_page *page;
	uint64_t bus;
};

/* `size` is a power of two, to which the record must be aligned. */
int record_map(struct command *cmd, struct record *record, uint64_t address, uint32_t size);
void record_unmap(struct record *record);
