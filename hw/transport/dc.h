/*
 * The dynamically connected transport. An initiator is an RC requester that is connected to one
 * target at a time, and a target has an RC responder for each initiator that it has heard from. A
 * card's wire format is not public; docs/wire.md has ours.
 */
#pragma once

#include "hw/core/work.h"
#include "wire/packet.h"

/* dc_initiator.c */
int dci_create(struct qp *qp, const struct qp_config *config, struct refusal *why);
void dci_stop(struct qp *qp);
unsigned int dci_receive(struct qp *qp, const struct route *route, const struct packet *packets,
			 unsigned int count);
/* Fails the request if its stream has had an error. */
void dci_check_stream(const struct qp *qp, struct send_wr *wr);
bool dci_is_connected_for(const struct qp *qp, const struct send_wr *wr);
/* Nothing is outstanding. It fails the request if it cannot connect. */
void dci_connect_for(struct qp *qp, struct send_wr *wr);
/* Fills in the DCETH. */
void dci_address(const struct qp *qp, struct packet *packet);

enum stream_error {
	STREAM_FAILS_QP,
	STREAM_FAILS_ALONE, /* and the connection with it */
	STREAM_HAD_FAILED,
};

enum stream_error dci_fail_stream(struct qp *qp, uint16_t stream);
/* Why a target on this NIC does not answer it, or NULL. */
const char *dci_silence_hint(const struct qp *qp, const struct qp *target);

/* dc_target.c */
int dct_create(struct qp *qp, const struct qp_config *config, struct refusal *why);
void dct_stop(struct qp *qp);
struct qp *dct_responder_for(struct qp *qp, const struct route *route, const struct packet *packet);
/* NULL if that initiator has none. */
struct qp *dct_find_responder(const struct qp *qp, const struct gid *source, uint32_t qpn);
uint64_t dct_key(const struct qp *qp);
uint32_t dct_key_violations(const struct qp *qp);
