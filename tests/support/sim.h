/*
 * A NIC on the test host whose engine takes work from lists and leaves completions in arrays.
 * Anything unexpected aborts.
 */
#pragma once

#include <stdio.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/mem/mkey.h"
#include "tests/support/host.h"

#define SIM_MEMORY (1024 * KiB)
/* One region covers the memory but for this much at each end. Addresses are offsets. */
#define SIM_GUARD 104
#define SIM_DEPTH 256
#define SIM_QKEY 0x1234
#define SIM_PAGE_SHIFT 12

struct sim {
	struct test_host host;
	struct nic *nic;
	struct mkey *region;
	LIST_HEAD(, sim_qp) qps;
	_Alignas(uint64_t) uint8_t memory[SIM_MEMORY];
};

struct sim_cq {
	struct cq cq;
	struct completion entries[SIM_DEPTH]; /* cq.producer of them */
};

struct sim_qp {
	struct qp qp;
	struct sim *sim;
	struct sim_cq sent, received;
	struct send_list sends;
	struct recv_list receives;
	struct srq srq; /* through which an XRC target takes its receives */
	LIST_ENTRY(sim_qp) link;
};

/* With a NULL `link` it has no socket. */
struct sim *sim_new(uint64_t seed, const struct link_config *link);
void sim_free(struct sim *sim);
void sim_fault(struct sim *sim, const char *format, ...) PRINTF(2, 3);

/* In INIT, with attributes that allow everything. They may be changed before it is connected. */
struct sim_qp *sim_qp(struct sim *sim, enum qp_type type);
/* Takes it to RTS. */
void sim_aim(struct sim_qp *qp, const struct gid *addr, uint32_t qpn);
void sim_connect(struct sim_qp *a, struct sim_qp *b);

/* A signalled request with one SGE, and the NIC's own key as its rkey. */
struct send_wr *sim_wr(struct sim_qp *qp, enum wr_opcode opcode, uint64_t addr, uint32_t length);
void sim_post(struct sim_qp *qp, struct send_wr *wr);
void sim_post_recv(struct sim_qp *qp, uint64_t addr, uint32_t length);
/* Delivers bytes, or a packet with a correct ICRC, as if they had come from `src`. */
void sim_inject_bytes(struct sim *sim, const struct gid *src, const uint8_t *data, size_t size);
void sim_inject(struct sim *sim, const struct gid *src, const struct packet *packet);

/* Runs one NIC, or two, until the clock reaches `until` or they have nothing left to do. */
void sim_run(struct sim *a, struct sim *b, uint64_t until);
