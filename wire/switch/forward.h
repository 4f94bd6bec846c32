/* The switch as its ports and its tunnel see it. Any thread may call these for its own port. */
#pragma once

#include <sys/uio.h>

#include "wire/backlog.h"
#include "wire/frame.h"
#include "wire/switch/switch.h"

/* Ports are numbered from 0, and the tunnel's peers follow them. */
#define SWITCH_FIRST_PEER SWITCH_MAX_PORTS

/* Returns the number of a port. One thread at a time plugs and unplugs. */
int switch_plug(struct ethernet_switch *sw, const uint8_t mac[ETH_ALEN], struct refusal *why);
void switch_unplug(struct ethernet_switch *sw, unsigned int port);
struct queue *switch_queue(const struct ethernet_switch *sw, unsigned int port);
/* A port gets the frames for its own MAC, whatever the others send. */
void switch_set_mac(struct ethernet_switch *sw, unsigned int port, const uint8_t mac[ETH_ALEN]);
/* True for the port's own MAC, and for one that was last seen as a source there. */
bool switch_port_has(const struct ethernet_switch *sw, unsigned int port,
		     const uint8_t mac[ETH_ALEN]);

/* The frames all have the same two MACs. These fail only if the tunnel's socket does. */
int switch_send_frames(struct ethernet_switch *sw, unsigned int from, const struct iovec *frames,
		       unsigned int count);
int switch_send_burst(struct ethernet_switch *sw, unsigned int from,
		      const struct envelope *envelope, const struct packet *packets,
		      unsigned int count);

/* For link_info.window. */
uint32_t switch_window(const struct ethernet_switch *sw);
/* The most that waits at any of the places to which a frame for `dmac` would go. */
struct link_backlog switch_backlog(struct ethernet_switch *sw, unsigned int from,
				   const uint8_t dmac[ETH_ALEN], int diag_fd, uint64_t now);
