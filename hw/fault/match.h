/* Where fault rules touch the NIC's work. Ask only while nic->faults is set. */
#pragma once

#include "hw/core/nic.h"
#include "hw/faults.h"

/* Asked once for each work request: the status to end it with, or IBV_WC_SUCCESS. */
enum ibv_wc_status fault_work(struct qp *qp, bool is_recv);
/* Asked when a message needs a receive: whether to behave as if none were posted. */
bool fault_rnr(struct qp *qp);
/* How long to hold back a completion. */
uint64_t fault_completion_delay(struct qp *qp);
/* How long to wait between fetching a send WQE and reading its buffers. */
uint64_t fault_read_delay(struct qp *qp);
/* Asked once for each incoming message: how long after its end its start lands; 0 for in order. */
uint64_t fault_placement_delay(struct qp *qp);
/* The most payload bytes for the QP's next burst, which holds at least one packet all the same. */
uint32_t fault_burst_limit(struct qp *qp);
/* Asked after a burst of requests or READ responses: the time before which no other may follow. */
uint64_t fault_next_burst(struct qp *qp);
