/* The connection protocol: connection.c acts for the application, and receive.c for the peer. */
#pragma once

#include "verbs/cm/id.h"

int connection_connect(struct cm_id *id, const struct rdma_ucm_conn_param *param,
		       const struct rdma_ucm_ece *ece, struct refusal *why);
/* On the connecting side, where `param` is not valid, this confirms the peer's reply. */
int connection_accept(struct cm_id *id, const struct rdma_ucm_conn_param *param,
		      const struct rdma_ucm_ece *ece, struct refusal *why);
int connection_reject(struct cm_id *id, enum reject_reason reason, const void *data, size_t size,
		      struct refusal *why);
int connection_disconnect(struct cm_id *id, struct refusal *why);
/* The application has seen a packet arrive, so the RTU need not be waited for. */
int connection_notify(struct cm_id *id, struct refusal *why);
/* The id is going: tells the peer, once. */
void connection_abandon(struct cm_id *id);
/* What to pass to ibv_modify_qp for a move to attr->qp_state. */
int connection_qp_attr(struct cm_id *id, struct ib_uverbs_qp_attr *attr, struct refusal *why);

struct received {
	struct cm *cm;
	struct device *dev;
	struct route route;
	struct mad mad;
	uint64_t held_since; /* when it began to wait for a listener, or 0 */
};

void connection_receive(const struct received *in);

/* For receive.c. */

/* Gives the id a communication ID, a first PSN, a timer and its events. */
int connection_open(struct cm_id *id, struct refusal *why);
/* Lists the id under the peer's communication ID and QP number, until it ends. */
void connection_index(struct cm_id *id);
/* A message of this connection, with its transaction and communication IDs. */
struct mad connection_mad(const struct cm_id *id, enum mad_attribute attribute);
void connection_send(struct cm_id *id, const struct mad *mad);
/* Waits this long for an answer from now on. */
void connection_wait(struct cm_id *id, uint64_t interval);
/* Any move ends the wait for an answer. */
void connection_move(struct cm_id *id, enum id_state state);

/* The ACK timeout that covers a packet's way there and back, and the responder's delay. */
uint8_t ack_timeout_for(uint8_t ack_delay, uint8_t packet_life);

static inline uint64_t protocol_time(unsigned int exponent)
{
	return MAX(UINT64_C(4096) << exponent, MSEC);
}
