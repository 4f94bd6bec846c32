/* The connection manager's lifetime, and the way of MADs to and from QP1. */
#include "verbs/cm/qp1.h"

#include <event2/event.h>
#include <stdlib.h>

#include "hw/port.h"
#include "verbs/cm/early.h"

/* More are dropped, as when QP1 has no receive posted, and their senders try again. */
#define INBOX_LIMIT 4096

struct arrived_mad {
	STAILQ_ENTRY(arrived_mad) link;
	struct received in;
};

STAILQ_HEAD(arrivals, arrived_mad);

struct mad_inbox {
	pthread_mutex_t lock;
	struct arrivals waiting;
	unsigned int count;
	struct event *ready;
};

void qp1_send(struct device *dev, const struct route *route, const uint8_t bytes[MAD_SIZE])
{
	struct packet packet = {
		.opcode = SERVICE_UD | OP_SEND_ONLY,
		.pkey = PKEY_DEFAULT,
		.dest_qpn = QPN_GSI,
		.src_qpn = QPN_GSI,
		.qkey = QKEY_GSI,
		.payload = bytes,
		.length = MAD_SIZE,
	};

	nic_lock(dev->nic);
	packet.psn = dev->kernel->cm->next_psn[dev->index]++ & PSN_MASK;
	nic_send_mad(dev->nic, route, &packet);
	nic_unlock(dev->nic);
}

static bool inbox_add(struct mad_inbox *inbox, const struct received *in)
{
	struct arrived_mad *arrival = NULL;

	pthread_mutex_lock(&inbox->lock);
	if (inbox->count < INBOX_LIMIT)
		arrival = malloc(sizeof(*arrival));
	if (arrival) {
		arrival->in = *in;
		STAILQ_INSERT_TAIL(&inbox->waiting, arrival, link);
		inbox->count++;
	}
	pthread_mutex_unlock(&inbox->lock);
	return arrival;
}

void cm_receive(struct device *dev, const struct route *route, const struct packet *packet)
{
	static const struct timeval next_round = {};
	struct cm *cm = dev->kernel->cm;
	struct received in = { .cm = cm, .dev = dev, .route = *route };

	if (packet->length != MAD_SIZE)
		nic_count_drop(dev->nic, COUNTER_rx_bad_length);
	else if (!mad_decode(packet->payload, &in.mad))
		nic_explain(dev->nic, 0, NOTE_ROUTINE, "not-a-mad",
			    "ignored a MAD from %s: it is not one of rdma_cm's",
			    gid_format(&route->src).text);
	else if (!cm || !inbox_add(cm->inbox, &in))
		nic_count_drop(dev->nic, COUNTER_out_of_buffer);
	else /* An event made active would run before any client, for as long as MADs come. */
		event_add(cm->inbox->ready, &next_round);
}

static struct arrived_mad *inbox_take_all(struct mad_inbox *inbox)
{
	struct arrived_mad *first;

	pthread_mutex_lock(&inbox->lock);
	first = STAILQ_FIRST(&inbox->waiting);
	STAILQ_INIT(&inbox->waiting);
	inbox->count = 0;
	pthread_mutex_unlock(&inbox->lock);
	return first;
}

static void inbox_ready(evutil_socket_t fd, short what, void *inbox)
{
	for (struct arrived_mad *next, *arrival = inbox_take_all(inbox); arrival; arrival = next) {
		next = STAILQ_NEXT(arrival, link);
		connection_receive(&arrival->in);
		free(arrival);
	}
}

struct cm *cm_new(struct kernel *kernel)
{
	struct cm *cm = xzalloc(sizeof(*cm));
	struct mad_inbox *inbox = xzalloc(sizeof(*inbox));

	pthread_mutex_init(&inbox->lock, NULL);
	STAILQ_INIT(&inbox->waiting);
	inbox->ready = evtimer_new(kernel->base, inbox_ready, inbox);
	cm->kernel = kernel;
	cm->inbox = inbox;
	TAILQ_INIT(&cm->early);
	id_table_init(&cm->ids, 1, ID_LIMIT);
	id_table_init(&cm->memberships, 1, ID_LIMIT);
	return cm;
}

void cm_free(struct cm *cm)
{
	for (struct arrived_mad *next, *arrival = inbox_take_all(cm->inbox); arrival;
	     arrival = next) {
		next = STAILQ_NEXT(arrival, link);
		free(arrival);
	}
	early_forget_all(cm);
	event_free(cm->inbox->ready);
	pthread_mutex_destroy(&cm->inbox->lock);
	free(cm->inbox);
	id_table_fini(&cm->ids);
	id_table_fini(&cm->memberships);
	free(cm);
}
