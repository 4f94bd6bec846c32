/* The commands for a NIC's one port: its GID table, routes from it, QP1 and multicast groups. */
#pragma once

#include "hw/nic.h"

#define QPN_GSI 1
/* Only privileged QPs may have a Q_Key with this bit. In a request it means the QP's own. */
#define QKEY_CONTROLLED 0x80000000
#define QKEY_GSI 0x80010000

/* One whose GID is all zeros is empty, as each is at first. */
struct gid_entry {
	struct gid gid;
	bool roce_v2;
	/* Of the guest's interface that has the GID, as in struct route. */
	uint8_t mac[ETH_ALEN];
	bool tagged;
	uint16_t vlan_id;
};

int nic_set_gid(struct nic *nic, uint32_t index, const struct gid_entry *entry,
		struct refusal *why);
/* False for a slot that is empty, or past the table. */
bool nic_gid(const struct nic *nic, uint32_t index, struct gid_entry *entry);
/* The first RoCE v2 entry that is not link-local, or 0. */
uint32_t nic_default_gid_index(const struct nic *nic);
/*
 * Fills the addresses of `route` for packets from a GID of ours to `dgid`. Refuses an empty slot
 * with ENODATA and one past the table with EINVAL; gives ETIMEDOUT where a real host would find no
 * neighbour, and ENETUNREACH where it would have no route. On the switch the slot also gives the
 * RoCE version, the source MAC and the VLAN. A guest finds its neighbours itself, so the caller
 * adds the destination MAC that it gave.
 */
int nic_route(struct nic *nic, uint32_t sgid_index, const struct gid *dgid, struct route *route,
	      struct refusal *why);

/* As link_follow(). The port is down while the interface has no carrier. */
int nic_follow_interface(struct nic *nic, const struct interface_state *state, struct refusal *why);

/* Sends one UD packet from QP1. */
void nic_send_mad(struct nic *nic, const struct route *route, const struct packet *packet);

/* Attaching twice changes nothing. */
int nic_attach_group(struct nic *nic, uint32_t qpn, const struct gid *mgid, struct refusal *why);
int nic_detach_group(struct nic *nic, uint32_t qpn, const struct gid *mgid, struct refusal *why);
