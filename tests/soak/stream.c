#include "tests/soak/stream.h"

#include <stdlib.h>

#define DEPTH 4
#define LENGTH (6 * KiB)
#define PATTERN 1

/* Every transfer carries the same pattern, so one that is cut short can still be checked. */
struct buffer {
	uint8_t source[LENGTH];
	uint8_t written[LENGTH];
	uint8_t read[DEPTH][LENGTH];
	uint64_t posted, completed;
	bool broken;
};

_Static_assert(sizeof(struct buffer) <= STREAM_BUFFER, "the buffer holds its layout");

void stream_join(struct rig_end *end, int socket)
{
	struct buffer *buffer = (void *)end->buf.data;

	rig_fill(buffer->source, LENGTH, PATTERN);
	rig_fill(buffer->written, LENGTH, PATTERN);
	peer_signal(socket);
	peer_await(socket);
}

struct peer stream_start(struct worker *worker, struct rig_dev *dev,
			 void (*child)(struct rig_end *end, int socket))
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct peer peer;

	config.buf_size = STREAM_BUFFER;
	worker_tune(worker, &config.attr);
	peer = peer_start(dev, worker->to, &config, child);
	stream_join(peer.end, peer.socket);
	return peer;
}

static void post_next(struct rig_end *end, struct buffer *buffer)
{
	uint64_t number = buffer->posted++;
	bool reads = number % 3 == 2;
	size_t local = reads ? offsetof(struct buffer, read[number % DEPTH]) : 0;
	struct ibv_sge sge = rig_sge(&end->buf, local, LENGTH);
	struct ibv_send_wr wr = rig_wr(end, reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, &sge, 1);

	if (reads)
		memset(buffer->read[number % DEPTH], 0, LENGTH);
	else
		wr.wr.rdma.remote_addr += offsetof(struct buffer, written);
	wr.wr_id = number;
	rig_post(end, &wr);
}

/* An error is the peer's going, which the caller judges by how that process ends. */
static void check_completion(struct buffer *buffer, const struct ibv_wc *wc)
{
	if (wc->wr_id != buffer->completed++)
		rig_fail("a stream's completion is out of turn");
	if (wc->status != IBV_WC_SUCCESS)
		buffer->broken = true;
	else if (wc->opcode == IBV_WC_RDMA_READ)
		rig_check_same("a READ from a process that may be going",
			       buffer->read[wc->wr_id % DEPTH], buffer->source, LENGTH);
}

void stream_run(struct rig_end *end, int fd, uint64_t time)
{
	struct buffer *buffer = (void *)end->buf.data;
	struct ibv_wc wc;

	for (struct rig_timer timer = rig_timer(time); !rig_readable(fd, 0);) {
		while (ibv_poll_cq(end->cq, 1, &wc) > 0)
			check_completion(buffer, &wc);
		while (!buffer->broken && buffer->posted < buffer->completed + DEPTH)
			post_next(end, buffer);
		if (!rig_tick(&timer))
			break;
	}
}

void stream_stop(struct rig_end *end)
{
	struct buffer *buffer = (void *)end->buf.data;

	rig_move(end, IBV_QPS_ERR);
	while (buffer->completed < buffer->posted) {
		struct ibv_wc wc = rig_wait(end->cq);

		check_completion(buffer, &wc);
	}
	rig_check_fill(buffer->source, LENGTH, PATTERN);
	rig_check_same("a WRITE from a process that went", buffer->written, buffer->source, LENGTH);
	rig_check_zero(buffer + 1, STREAM_BUFFER - sizeof(*buffer));
	free(end->peer);
	rig_end_destroy(end);
}
