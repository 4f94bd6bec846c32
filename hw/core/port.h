/* A NIC's one port: its GID table, routes from it, QP1 and multicast groups. */
#pragma once

#include "hw/nic.h"

/* Only the kernel's QPs may have a Q_Key with this bit. In a request it means the QP's own. */
#define QKEY_CONTROLLED 0x80000000
#define QKEY_GSI 0x80010000

struct gid_entry {
	struct gid gid;
	bool roce_v2;
};

/* The link-local GID comes first, then the address. False for an empty slot. */
bool nic_gid(const struct nic *nic, uint32_t index, struct gid_entry *entry);
/* The RoCE v2 entry of the NIC's address. */
uint32_t nic_default_gid_index(const struct nic *nic);
/*
 * Fills the addresses of `route` for packets from a GID of ours to `dgid`. Sets nic->why and gives
 * -EINVAL for an empty slot, or -ETIMEDOUT where a real host would find no neighbour.
 */
int nic_route(struct nic *nic, uint32_t sgid_index, const struct gid *dgid, struct route *route);

extern const struct link_ops port_link_ops;

/* `qp` is NULL for QP1. */
void port_send(struct nic *nic, const struct route *route, struct qp *qp,
	       const struct packet *packets, unsigned int count);
/*
 * Makes the checks that come before the transport's, and hands on the first of `count` packets or a
 * run that starts with it. Returns how many it took.
 */
unsigned int port_deliver(struct qp *qp, const struct route *route, const struct packet *packet,
			  unsigned int count);
/* Sends one UD packet from QP1. */
void nic_send_mad(struct nic *nic, const struct route *route, const struct packet *packet);

/* -ENOMEM, with nic->why, past the model's limits. Attaching twice changes nothing. */
int qp_attach_group(struct qp *qp, const struct gid *mgid);
/* -EINVAL unless it is attached. */
int qp_detach_group(struct qp *qp, const struct gid *mgid);
void qp_detach_groups(struct qp *qp);
/* Delivers a multicast to the attached QPs. */
void group_receive(struct nic *nic, const struct route *route, const struct packet *packet);
