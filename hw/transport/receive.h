/* The receive that a responder fills: taking it from the QP's queue or an SRQ, and completing it.
 */
#pragma once

#include "hw/mem/sgl.h"
#include "wire/packet.h"

/* Sets resp.recv and resp.capacity, from resp.srq if that is set. False if none is posted. */
bool receive_take(struct qp *qp);
/* The same, where finding none is no RNR condition. */
bool receive_try_take(struct qp *qp);
struct sgl receive_sgl(struct qp *qp);
/* Checks a receive that has just been taken. If it is bad, fills in `why`. */
enum ibv_wc_status receive_check(struct qp *qp, struct refusal *why);
/* The completion of a message that ends with this packet. */
struct completion receive_completion(const struct packet *packet, uint32_t byte_len);
/* Where resp.recv completes. */
struct cq *receive_cq(const struct qp *qp);
/* Completes resp.recv. */
void receive_complete(struct qp *qp, struct completion *completion);
/* Completes resp.recv, and all that are posted on the QP itself, with a flush error. */
void receive_flush_all(struct qp *qp);
