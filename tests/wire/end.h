/* Stands in for a NIC at the end of a link. */
#pragma once

#include "wire/ethernet.h"
#include "wire/link.h"

/* It expects PSNs from 0, each with the payload that send_on_route() gives it. */
struct end {
	struct link *link;
	const struct link_info *info;
	struct route route; /* of the last packets */
	unsigned int packets, calls;
	unsigned int drops[LINK_DROP_FAULT + 1];
	char last_drop[400];
	unsigned int frames;
	uint8_t frame[MAX_FRAME]; /* the last one */
	size_t frame_size;
};

void open_end(struct end *end, struct link_config config);
/* One WRITE of `count` packets, of which all but the last carry `length` bytes. */
void send_on_route(struct end *from, const struct route *route, uint32_t psn, unsigned int count,
		   uint32_t length, uint32_t last_length);
/* The same from the end's own address, with a traffic class of 0x68 and a hop limit of 9. */
void send_burst(struct end *from, const struct gid *to, uint32_t psn, unsigned int count,
		uint32_t length, uint32_t last_length);
/* Fails if the counter passes `count`. */
void poll_until(struct end *end, const unsigned int *counter, unsigned int count);
