/* Switches, and ends on them. */
#pragma once

#include "tests/wire/end.h"
#include "wire/switch/switch.h"

extern const uint8_t broadcast_mac[ETH_ALEN];

struct gid gid_of(const char *text);
/* `vxlan` is as on the command line, or NULL. */
struct ethernet_switch *open_switch(const char *vxlan);
void open_guest(struct end *end, struct ethernet_switch *sw);
void open_net(struct end *end, struct ethernet_switch *sw, const char *addr);
struct route route_between(const struct end *from, const struct end *to, const char *src,
			   const char *dst);
/* A frame of an experimental Ethertype, with `size` bytes after its header. */
void send_plain(struct end *from, const uint8_t *smac, const uint8_t *dmac, size_t size);
/* Takes what has arrived by now. */
void drain(struct end *end);
