/* ASan and valgrind never see DMA, so they are shown each buffer when work is posted on it. */
#pragma once

#include "verbs/preload/wrap/wrap.h"

/* Whether the program runs under either. */
extern bool has_memory_checker;

/* Returns `mr`, which may be NULL. Only a region that the NIC addresses as the program does is
 * kept. */
struct ibv_mr *remember_region(struct ibv_mr *mr, uint64_t iova, unsigned int access);
void forget_region(const struct ibv_mr *mr);
void check_buffers(const struct wrapped *w, const struct ibv_sge *list, size_t count,
		   bool is_written);
