/* What the tests of memory through verbs share. */
#pragma once

#include <sys/mman.h>

#include "tests/support/emu.h"

#define PAGE (4 * KiB)

/* Starts a daemon with one NIC and those further options, and connects two RC QPs on it. */
struct rig_pair start_pair(const char *options);
/* Two more QPs on the same device, for use after an error. */
struct rig_pair another_pair(struct rig_pair pair);
/* Untouched private memory, aligned to 16 MiB. */
uint8_t *fresh_pages(size_t size);
struct ibv_mr *register_memory(struct rig_pair pair, void *address, size_t size,
			       unsigned int access);
void expect_reg_error(struct rig_pair pair, void *address, size_t size, unsigned int access,
		      int err);
/* RDMA between the start of pair.a's buffer and a key of pair.b, which must end with `status`. */
void rdma(struct rig_pair pair, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t address,
	  uint32_t length, enum ibv_wc_status status);
/* Sends the pattern of `seed` there. */
void write_fill(struct rig_pair pair, uint32_t rkey, uint64_t address, uint32_t length,
		uint64_t seed);
/* Reads from there, and expects the pattern of `seed`. */
void read_fill(struct rig_pair pair, uint32_t rkey, uint64_t address, uint32_t length,
	       uint64_t seed);
/* A key's row of `rnicemu show mrs`, and a number in it. */
json_t *shown_key(uint32_t key);
uint64_t number_in(const json_t *row, const char *name);
/* A field of /proc/`pid`/status, in bytes. */
uint64_t memory_status(pid_t pid, const char *field);
