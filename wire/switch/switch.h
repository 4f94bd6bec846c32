/*
 * A daemon's learning Ethernet switch. It has no tie to the host's network but a VXLAN tunnel, if
 * that is asked for. NICs attach through wire/link.h.
 */
#pragma once

#include "util/refusal.h"
#include "wire/addr.h"

#define SWITCH_MAX_PORTS 32
#define VXLAN_MAX_PEERS 16
#define VXLAN_UDP_PORT 4789
#define VXLAN_VNI 4791

struct capture;
struct ethernet_switch;

struct vxlan_config {
	struct udp_endpoint local, peers[VXLAN_MAX_PEERS];
	unsigned int peer_count; /* 0: no tunnel */
};

/* Reads LOCAL,PEER[,PEER]..., each an ADDRESS, an IPV4:PORT or an [IPV6]:PORT. */
int vxlan_parse(const char *text, struct vxlan_config *config, struct refusal *why);

/* `capture` may be NULL. A tunnel starts a thread. */
int switch_open(const struct vxlan_config *vxlan, struct capture *capture,
		struct ethernet_switch **out, struct refusal *why);
/* After its links have been closed. */
void switch_close(struct ethernet_switch *sw);
