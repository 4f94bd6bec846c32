#include "verbs/objects/events.h"

#include "verbs/cm/cm.h"
#include "verbs/doorbell.h"
#include "verbs/driver.h"
#include "verbs/host/hotplug.h"
#include "verbs/kernel.h"
#include "verbs/mem/mem.h"
#include "verbs/objects/event_file.h"

#define PORT_NUMBER 1

static void post_async(struct uobject *object, enum ibv_event_type type)
{
	if (object->async)
		object->async_events +=
			event_file_post(object->async, object, object->user_handle, type);
}

static void on_completion(struct ucq *cq)
{
	if (!cq->base.removed)
		cq->base.comp_events +=
			event_file_post(cq->channel, &cq->base, cq->base.user_handle, 0);
}

static void on_qp_event(struct uqp *qp, enum ibv_event_type type)
{
	struct opened_qp *opened;

	post_async(&qp->base, type);
	LIST_FOREACH(opened, &qp->openers, link)
		post_async(&opened->base, type);
}

static void on_device_event(struct device *dev, enum ibv_event_type type)
{
	event_files_broadcast(dev, type == IBV_EVENT_DEVICE_FATAL ? 0 : PORT_NUMBER, type);
}

/* Posting verbs reach the daemon only if the preload is told to ask. */
static void on_call_rule(struct device *dev)
{
	struct ucontext *uctx;

	LIST_FOREACH(uctx, &dev->contexts, link)
		uctx->doorbell_page->faulty = true;
}

static void on_queue_event(struct uobject *object, const struct nic_event *event)
{
	switch (event->kind) {
	case NIC_EVENT_COMPLETION:
		on_completion(container_of(object, struct ucq, base));
		break;
	case NIC_EVENT_CQ:
	case NIC_EVENT_SRQ:
		post_async(object, event->type);
		break;
	case NIC_EVENT_QP:
		on_qp_event(container_of(object, struct uqp, base), event->type);
		break;
	case NIC_EVENT_FLUSH_START:
		object->uctx->doorbell_page->flushing++;
		break;
	case NIC_EVENT_FLUSH_END:
		object->uctx->doorbell_page->flushing--;
		break;
	default:
		break;
	}
}

/* The cookie of a queue is its object. The kernel's own queues, and firmware's, have none. */
static void on_event(void *front_end, const struct nic_event *event)
{
	struct device *dev = front_end;

	if (!event->cookie && dev->driver->take_event)
		dev->driver->take_event(dev, event);
	switch (event->kind) {
	case NIC_EVENT_DEVICE:
		on_device_event(dev, event->type);
		break;
	case NIC_EVENT_CALL_RULE:
		on_call_rule(dev);
		break;
	case NIC_EVENT_STATUS:
		hotplug_announce(dev->kernel);
		break;
	default:
		if (event->cookie)
			on_queue_event(event->cookie, event);
	}
}

static void on_mad(void *dev, const struct route *route, const struct packet *packet)
{
	cm_receive(dev, route, packet);
}

const struct front_end_ops uverbs_front_end = {
	.event = on_event,
	.mad = on_mad,
	.flush_doorbells = srq_flush_doorbells,
	.page_fault = region_page_fault,
};
