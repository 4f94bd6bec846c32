#include "wire/switch/queue.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "wire/frame.h"

struct buffer {
	uint8_t *data;
	size_t used;
};

struct queue {
	int fd;

	pthread_mutex_t lock;
	struct buffer filling;
	bool signalled; /* the descriptor is readable, or is about to be made so */
	unsigned int lost;
	size_t undrained;     /* when the NIC last looked */
	uint64_t stuck_since; /* when a sender first saw a backlog since then; 0 if none has */

	/* The NIC's own. */
	struct buffer draining;
	size_t drained;
};

struct queue *queue_new(void)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct queue *queue;

	if (fd < 0)
		return NULL;
	queue = xzalloc(sizeof(*queue));
	queue->fd = fd;
	queue->filling.data = xzalloc(QUEUE_BYTES);
	queue->draining.data = xzalloc(QUEUE_BYTES);
	pthread_mutex_init(&queue->lock, NULL);
	return queue;
}

void queue_free(struct queue *queue)
{
	if (!queue)
		return;
	pthread_mutex_destroy(&queue->lock);
	free(queue->filling.data);
	free(queue->draining.data);
	close(queue->fd);
	free(queue);
}

int queue_fd(const struct queue *queue)
{
	return queue->fd;
}

/* An entry that is followed by `extra` bytes; NULL if that would fill the buffer past `limit`. */
static struct queue_entry *reserve(struct queue *queue, size_t extra, size_t limit)
{
	struct queue_entry *entry = (void *)(queue->filling.data + queue->filling.used);
	size_t size = align_up(sizeof(*entry) + extra, _Alignof(struct queue_entry));

	if (queue->filling.used + size > limit)
		return NULL;
	queue->filling.used += size;
	*entry = (struct queue_entry){ .size = size };
	return entry;
}

/* The wake-up comes after the unlocking, or the woken thread would at once wait for the lock. */
static void unlock_and_signal(struct queue *queue)
{
	bool wake = !queue->signalled && queue->filling.used;

	queue->signalled |= wake;
	pthread_mutex_unlock(&queue->lock);
	if (wake)
		eventfd_write(queue->fd, 1);
}

static void copy_burst(struct queue_entry *entry, const struct packet *packets, unsigned int count)
{
	uint8_t *payload = (uint8_t *)(entry->packets + count);

	entry->count = count;
	for (unsigned int i = 0; i < count; i++) {
		entry->packets[i] = packets[i];
		entry->packets[i].payload = payload;
		if (packets[i].length)
			payload = mempcpy(payload, packets[i].payload, packets[i].length);
	}
}

void queue_add_burst(struct queue *queue, const struct route *route, const struct packet *packets,
		     unsigned int count)
{
	size_t size = count * sizeof(*packets);
	struct queue_entry *entry;

	for (unsigned int i = 0; i < count; i++)
		size += packets[i].length;
	pthread_mutex_lock(&queue->lock);
	entry = reserve(queue, size, QUEUE_BYTES);
	if (entry) {
		entry->route = *route;
		copy_burst(entry, packets, count);
	} else {
		queue->lost += count;
	}
	unlock_and_signal(queue);
}

static size_t limit_for(const struct queue *queue, const struct iovec *frame)
{
	struct frame_layout layout;
	bool crowded = queue->filling.used + frame->iov_len > QUEUE_PLAIN_BYTES;

	if (!crowded)
		return QUEUE_BYTES;
	frame_parse(frame->iov_base, frame->iov_len, &layout);
	return frame_is_roce(frame->iov_base, &layout) ? QUEUE_BYTES : QUEUE_PLAIN_BYTES;
}

void queue_add_frames(struct queue *queue, const struct iovec *frames, unsigned int count)
{
	pthread_mutex_lock(&queue->lock);
	for (const struct iovec *frame = frames; frame < frames + count; frame++) {
		struct queue_entry *entry = reserve(queue, frame->iov_len, limit_for(queue, frame));

		if (!entry) {
			queue->lost++;
			continue;
		}
		entry->frame = (struct iovec){ entry->packets, frame->iov_len };
		memcpy(entry->frame.iov_base, frame->iov_base, frame->iov_len);
	}
	unlock_and_signal(queue);
}

size_t queue_backlog(struct queue *queue, uint64_t now)
{
	size_t backlog;

	pthread_mutex_lock(&queue->lock);
	backlog = queue->filling.used + queue->undrained;
	if (backlog && !queue->stuck_since)
		queue->stuck_since = now;
	if (now > queue->stuck_since + STALL_TIME)
		backlog = 0;
	pthread_mutex_unlock(&queue->lock);
	return backlog;
}

unsigned int queue_refill(struct queue *queue)
{
	unsigned int lost;

	pthread_mutex_lock(&queue->lock);
	if (queue->drained == queue->draining.used) {
		struct buffer empty = { .data = queue->draining.data };

		queue->draining = queue->filling;
		queue->filling = empty;
		queue->drained = 0;
	}
	queue->undrained = queue->draining.used - queue->drained;
	queue->stuck_since = 0;
	lost = queue->lost;
	queue->lost = 0;
	pthread_mutex_unlock(&queue->lock);
	return lost;
}

const struct queue_entry *queue_next(struct queue *queue)
{
	const struct queue_entry *entry = (void *)(queue->draining.data + queue->drained);

	if (queue->drained == queue->draining.used)
		return NULL;
	queue->drained += entry->size;
	return entry;
}

void queue_rearm(struct queue *queue)
{
	eventfd_t signals;

	if (queue->drained < queue->draining.used)
		return;
	eventfd_read(queue->fd, &signals);
	pthread_mutex_lock(&queue->lock);
	queue->undrained = 0;
	queue->signalled = false;
	unlock_and_signal(queue);
}

void queue_clear(struct queue *queue)
{
	queue->drained = queue->draining.used;
	queue_refill(queue);
	queue->drained = queue->draining.used;
	queue_rearm(queue);
}
