/*
 * What waits for one port of the switch. Any thread adds to it and never waits for the port's NIC,
 * which alone takes from it. Senders fill one buffer while the NIC drains the other in place.
 */
#pragma once

#include <sys/uio.h>

#include "wire/packet.h"

/* Of each buffer. Only as much as has been in use takes memory. */
#define QUEUE_BYTES (32 * MiB)
/* Frames other than RoCE have no flow control, so they must leave room for it. */
#define QUEUE_PLAIN_BYTES (4 * MiB)
/* Nobody pauses for a receiver that has taken nothing for this long, as with a PFC watchdog. */
#define STALL_TIME SEC

struct queue;

/*
 * One frame, or a burst of RoCE packets. A burst stays parsed, and its payloads follow each other,
 * so it needs no ICRCs and the receiver can place it with one walk of a key.
 */
struct queue_entry {
	size_t size; /* up to the next entry */
	struct iovec frame;
	struct route route;
	unsigned int count; /* 0 for a frame */
	struct packet packets[];
};

/* NULL with errno set. */
struct queue *queue_new(void);
void queue_free(struct queue *queue);
/* Readable while there are entries. */
int queue_fd(const struct queue *queue);

/* What does not fit is counted for queue_refill(). */
void queue_add_burst(struct queue *queue, const struct route *route, const struct packet *packets,
		     unsigned int count);
void queue_add_frames(struct queue *queue, const struct iovec *frames, unsigned int count);
/* The bytes that wait; 0 if the NIC has stopped taking them, so that nobody pauses for it. */
size_t queue_backlog(struct queue *queue, uint64_t now);

/* Starts a round of queue_next(), and ends the life of the last round's entries. Returns losses. */
unsigned int queue_refill(struct queue *queue);
/* NULL when this round has no more. */
const struct queue_entry *queue_next(struct queue *queue);
/* Ends a round, so that the descriptor tells whether entries are left. */
void queue_rearm(struct queue *queue);
/* Discards every entry. */
void queue_clear(struct queue *queue);
