/*
 * The least that a driver does, for either vendor and through the public headers alone: one PD, UAR
 * and CQ, and RC QPs that are connected to themselves. Anything unexpected aborts.
 */
#pragma once

#include "hw/keys.h"
#include "hw/queues.h"
#include "tests/support/host.h"

#define DRIVER_QPS 4
#define DRIVER_SQ_DEPTH 64
#define DRIVER_RQ_DEPTH 4
#define DRIVER_CQ_DEPTH 256
#define DRIVER_ENTRY 64
#define DRIVER_PAGE (4 * KiB)
#define DRIVER_PAGES 16

/* What both vendors put in a CQE. */
enum syndrome {
	NO_CQE = -1,
	SUCCESS = 0,
	LOCAL_PROTECTION = 0x04,
	FLUSHED = 0x05,
	BIND_ERROR = 0x06,
};

struct driver_rings {
	uint32_t records[2]; /* the receive queue's, and the send queue's */
	uint8_t sq[DRIVER_SQ_DEPTH][DRIVER_ENTRY];
	uint8_t rq[DRIVER_RQ_DEPTH][DRIVER_ENTRY];
};

struct driver_memory {
	uint8_t pages[DRIVER_PAGES][DRIVER_PAGE]; /* the test's, from bus address 0 on */
	uint32_t cq_record[2];
	uint8_t cq[DRIVER_CQ_DEPTH][DRIVER_ENTRY];
	struct driver_rings rings[DRIVER_QPS];
	uint8_t list[MiB]; /* for a key's entries */
};

#define DRIVER_BUS(member) offsetof(struct driver_memory, member)

struct driver_qp {
	struct driver *driver;
	struct driver_rings *rings;
	uint32_t qpn;
	uint16_t posted;
	uint64_t doorbell; /* for the last WQE */
};

struct driver {
	struct test_host host;
	struct nic *nic;
	bool is_mlx5;
	uint32_t pd, uar, cqn;
	unsigned int polled, qp_count;
	struct driver_qp qps[DRIVER_QPS];
	uint64_t page;
	struct driver_memory memory;
};

/* The model by that name, under --strict. */
struct nic_config driver_nic(const char *model);
struct driver *driver_new(const struct nic_config *config);
/* It destroys the keys and the QPs that are left. */
void driver_free(struct driver *driver);

/* These are good as they are. A QP's is for the next driver_qp(), and an SRQ's shares its RQ. */
struct cq_config driver_cq_config(struct driver *driver);
struct qp_config driver_qp_config(struct driver *driver);
struct srq_config driver_srq_config(struct driver *driver);
int driver_create_qp(struct driver *driver, const struct qp_config *config, uint32_t *qpn,
		     struct refusal *why);
int driver_create_srq(struct driver *driver, const struct srq_config *config, uint32_t *srqn,
		      struct refusal *why);
/* In RTS, if it is an RC or a local QP. */
struct driver_qp *driver_qp(struct driver *driver, const struct qp_config *config);
/* A valid key with every right, whose addresses from 0 on lead to these of the test's pages. */
uint32_t driver_region(struct driver *driver, const unsigned int *pages, unsigned int count);

/* Puts a WQE in the ring and in the record. It fills in an mlx5 WQE's index and QP number. */
void driver_post(struct driver_qp *qp, const void *wqe, size_t size);
void driver_post_write(struct driver_qp *qp, uint32_t lkey, uint64_t from, uint32_t rkey,
		       uint64_t to, uint32_t length);
void driver_ring(struct driver_qp *qp, uint32_t uar);
/* Runs the NIC, and takes the next CQE. */
enum syndrome driver_poll(struct driver *driver);
/* Rings and polls. */
enum syndrome driver_finish(struct driver_qp *qp);
enum syndrome driver_write(struct driver_qp *qp, uint32_t lkey, uint64_t from, uint32_t rkey,
			   uint64_t to, uint32_t length);
