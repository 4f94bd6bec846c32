/* The processes that boot a guest. Each ends when this one does, however that happens. */
#pragma once

#include <sys/types.h>

#include "util/base.h"

/* A list of strings that ends with NULL. All zeros is an empty one. */
struct words {
	char **list;
	size_t count;
};

void words_add(struct words *words, const char *format, ...) PRINTF(2, 3);
void words_free(struct words *words);

/* What all guests boot from. */
struct boot {
	const char *kernel, *modules, *append; /* as in the options; the last two may be empty */
	uint64_t memory;
	struct words qemu; /* the program, its accelerator and the kernel */
	int initramfs;
};

struct qemu {
	pid_t pid;
	int channel; /* to the agent */
	int console; /* has QEMU's own complaints too */
};

/* Fills in `qemu` and `initramfs`, fetching what is missing. False once it has said why not. */
bool boot_prepare(struct boot *boot);
/* Starts guest `number`, with a NIC for each socket. */
struct qemu qemu_start(const struct boot *boot, unsigned int number, const struct words *sockets);
