/* The switch's tunnel to its peers: VXLAN (RFC 7348) on one UDP socket. */
#pragma once

#include <sys/uio.h>

#include "wire/backlog.h"
#include "wire/switch/switch.h"

#define VXLAN_HEADER_SIZE 8

struct vxlan;

/* Starts a thread that hands what arrives to the switch. */
int vxlan_open(const struct vxlan_config *config, struct ethernet_switch *sw, struct vxlan **out,
	       struct refusal *why);
void vxlan_close(struct vxlan *vxlan);
/* Never waits. Any thread may call it. */
int vxlan_send(struct vxlan *vxlan, unsigned int peer, const struct iovec *frames,
	       unsigned int count);
/* Takes datagrams of `segment` bytes that follow each other, as the socket gives them. */
void vxlan_receive(struct vxlan *vxlan, const struct udp_endpoint *source, const uint8_t *data,
		   size_t size, size_t segment);
uint32_t vxlan_window(const struct vxlan *vxlan);
/* As socket_backlog(), or 0 if the peer has stopped reading. */
struct link_backlog vxlan_backlog(struct vxlan *vxlan, unsigned int peer, int diag_fd,
				  uint64_t now);

struct udp_endpoint_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

struct udp_endpoint_text udp_endpoint_format(const struct udp_endpoint *endpoint);
