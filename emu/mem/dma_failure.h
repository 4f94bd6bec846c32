/* Why a pinned page is out of reach: a real NIC holds its pages, and rnicemu only addresses. */
#pragma once

#include "verbs/process.h"

void explain_dma_failure(const struct process *process, uint64_t address, bool write,
			 struct refusal *why);
