/* A pcap file of Ethernet frames. Any thread may add to it, and none waits for the disk. */
#pragma once

#include <sys/uio.h>

#include "util/parse.h"

struct capture;
struct envelope;
struct gid;

/* A FIFO must have its reader by now. */
int capture_open(const char *path, struct capture **capture, struct refusal *why);
/* Writes what is still queued, unless the reader has stalled. */
void capture_close(struct capture *capture);

void capture_add_frame(struct capture *capture, const struct iovec *frame);
/* Adds a datagram, with made-up MACs if its route has none. */
void capture_add(struct capture *capture, const struct envelope *envelope, const uint8_t *data,
		 size_t size);

/* Says which addresses and groups a link listens to, so that no packet is added twice. */
void capture_attach(struct capture *capture, const void *link, const struct gid *addr,
		    uint16_t port);
void capture_detach(struct capture *capture, const void *link, const struct gid *addr);
/* False if the packet's sender, or another member of its group, adds it. */
bool capture_wants_received(struct capture *capture, const void *link,
			    const struct envelope *envelope);
