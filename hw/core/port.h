/* Packets on their way through the port, to and from QPs and multicast groups. */
#pragma once

#include "hw/core/nic.h"

extern const struct link_ops port_link_ops;

/* `qp` is NULL for a management datagram of the front end's. */
void port_send(struct nic *nic, const struct route *route, struct qp *qp,
	       const struct packet *packets, unsigned int count);
/*
 * Makes the checks that come before the transport's, and hands on the first of `count` packets or a
 * run that starts with it. Returns how many it took.
 */
unsigned int port_deliver(struct qp *qp, const struct route *route, const struct packet *packet,
			  unsigned int count);

void qp_detach_groups(struct qp *qp);
/* Delivers a multicast to the attached QPs. */
void group_receive(struct nic *nic, const struct route *route, const struct packet *packet);
