#include "verbs/netlink/resources.h"

#include <errno.h>

#include "verbs/cm/cm.h"
#include "verbs/mem/phys.h"
#include "verbs/mem/region.h"

#define PORT_NUMBER 1
/* No entry is longer. */
#define ENTRY_ROOM 1024
/* An SRQ's entry leaves out the QPs that would need more. */
#define SRQ_RANGES_MAX 32
/* In Linux's enum ib_srq_type and enum ib_mig_state. */
#define SRQ_BASIC 0
#define SRQ_XRC 1
#define MIGRATED 0

/* One row of a listing. */
struct resource {
	uint32_t number;
	owner_t owner;
	union {
		const struct uobject *object;
		struct cm_resource id;
	};
};

/* A context has no number of its own, but no other has its UAR. */
static uint32_t context_number(const struct ucontext *uctx)
{
	return uctx->uar_number;
}

static void put_pd(const struct resource *resource, union message *reply)
{
	put_u64(reply, RDMA_NLDEV_ATTR_RES_USECNT, resource->object->users);
	put_u32(reply, RDMA_NLDEV_ATTR_RES_CTXN, context_number(resource->object->uctx));
}

static void put_cq(const struct resource *resource, union message *reply)
{
	const struct ucq *cq = container_of(resource->object, struct ucq, base);

	put_u32(reply, RDMA_NLDEV_ATTR_RES_CQE, cq->cqe);
	put_u64(reply, RDMA_NLDEV_ATTR_RES_USECNT, cq->base.users);
	put_u8(reply, RDMA_NLDEV_ATTR_DEV_DIM, false);
	put_u32(reply, RDMA_NLDEV_ATTR_RES_CTXN, context_number(cq->base.uctx));
}

static void put_qp(const struct resource *resource, union message *reply)
{
	const struct uqp *qp = container_of(resource->object, struct uqp, base);
	bool connected = qp->type == IBV_QPT_RC || qp->type == IBV_QPT_UC;
	struct qp_status status = uqp_status(qp);

	if (qp->attr.port_num)
		put_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, qp->attr.port_num);
	if (qp->pd)
		put_u32(reply, RDMA_NLDEV_ATTR_RES_PDN, qp->pd->pdn);
	if (connected) {
		put_u32(reply, RDMA_NLDEV_ATTR_RES_RQPN, status.attr.dest_qpn);
		put_u32(reply, RDMA_NLDEV_ATTR_RES_RQ_PSN, status.expected_psn);
	}
	put_u32(reply, RDMA_NLDEV_ATTR_RES_SQ_PSN, status.next_psn);
	if (connected || qp->type == IBV_QPT_XRC_SEND || qp->type == IBV_QPT_XRC_RECV)
		put_u8(reply, RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, MIGRATED);
	put_u8(reply, RDMA_NLDEV_ATTR_RES_TYPE, qp->type);
	put_u8(reply, RDMA_NLDEV_ATTR_RES_STATE, status.state);
}

static void put_cm_id(const struct resource *resource, union message *reply)
{
	const struct cm_resource *id = &resource->id;

	if (id->on_port)
		put_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, PORT_NUMBER);
	if (id->qpn) {
		put_u32(reply, RDMA_NLDEV_ATTR_RES_LQPN, id->qpn);
		put_u8(reply, RDMA_NLDEV_ATTR_RES_TYPE, id->qp_type);
	}
	put_u32(reply, RDMA_NLDEV_ATTR_RES_PS, id->port_space);
	put_u8(reply, RDMA_NLDEV_ATTR_RES_STATE, id->state);
	if (id->src.ss_family)
		put_bytes(reply, RDMA_NLDEV_ATTR_RES_SRC_ADDR, &id->src, sizeof(id->src));
	if (id->dst.ss_family)
		put_bytes(reply, RDMA_NLDEV_ATTR_RES_DST_ADDR, &id->dst, sizeof(id->dst));
}

/* Linux gives the keys only to an administrator. */
static void put_mr(const struct resource *resource, union message *reply)
{
	const struct region *region = container_of(resource->object, struct region, base);

	put_u64(reply, RDMA_NLDEV_ATTR_RES_MRLEN, region_status(region).length);
	put_u32(reply, RDMA_NLDEV_ATTR_RES_PDN, region->pd->pdn);
}

void put_counter(union message *reply, const char *name, uint64_t value)
{
	struct nlattr *entry =
		nest_begin(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY | NLA_F_NESTED);

	put_string(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, name);
	put_u64(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, value);
	nest_end(reply, entry);
}

static void put_mr_counters(const struct resource *resource, union message *reply)
{
	const struct region *region = container_of(resource->object, struct region, base);
	struct phys_mem *phys = region->base.uctx->dev->phys;
	struct nlattr *table;

	if (region->kind != REGION_ON_DEMAND)
		return;
	table = nest_begin(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS | NLA_F_NESTED);
	put_counter(reply, "page_faults", region->page_faults);
	put_counter(reply, "page_invalidations", phys->ops->invalidations(phys, region->umem.pin));
	put_counter(reply, "page_prefetch", region->page_prefetches);
	nest_end(reply, table);
}

static void put_qp_range(union message *reply, uint32_t first, uint32_t last)
{
	struct nlattr *entry = nest_begin(reply, RDMA_NLDEV_ATTR_RES_QP_ENTRY | NLA_F_NESTED);

	put_u32(reply, first == last ? RDMA_NLDEV_ATTR_RES_LQPN : RDMA_NLDEV_ATTR_MIN_RANGE, first);
	if (first != last)
		put_u32(reply, RDMA_NLDEV_ATTR_MAX_RANGE, last);
	nest_end(reply, entry);
}

static void put_srq_users(const struct usrq *srq, union message *reply)
{
	struct nlattr *table = nest_begin(reply, RDMA_NLDEV_ATTR_RES_QP | NLA_F_NESTED);
	uint32_t first = 0, last = 0, ranges = 0;
	const struct uobject *object;

	ID_TABLE_FOREACH(object, &srq->base.uctx->objects[OBJECT_QP]) {
		const struct uqp *qp = container_of(object, struct uqp, base);

		if (object->opened || qp->srq != srq)
			continue;
		if (first && qp->qpn != last + 1) {
			if (++ranges < SRQ_RANGES_MAX)
				put_qp_range(reply, first, last);
			first = 0;
		}
		first = first ?: qp->qpn;
		last = qp->qpn;
	}
	if (first)
		put_qp_range(reply, first, last);
	nest_end(reply, table);
}

static void put_srq(const struct resource *resource, union message *reply)
{
	const struct usrq *srq = container_of(resource->object, struct usrq, base);

	put_u8(reply, RDMA_NLDEV_ATTR_RES_TYPE, srq->xrcd ? SRQ_XRC : SRQ_BASIC);
	put_u32(reply, RDMA_NLDEV_ATTR_RES_PDN, srq->pd->pdn);
	if (srq->cq)
		put_u32(reply, RDMA_NLDEV_ATTR_RES_CQN, srq->cq->cqn);
	put_srq_users(srq, reply);
}

#define ATTRS_OF(kind, number) \
	RDMA_NLDEV_ATTR_RES_##kind, RDMA_NLDEV_ATTR_RES_##kind##_ENTRY, RDMA_NLDEV_ATTR_RES_##number

static const struct resource_desc {
	const char *name; /* in the summary, or NULL */
	uint16_t table, entry, number;
	/* Optional. What it has besides its number and its pid. */
	void (*put)(const struct resource *resource, union message *reply);
	enum object_type type; /* where it is an object of a context */
} kinds[] = {
	[RESOURCE_PD] = { "pd", ATTRS_OF(PD, PDN), put_pd, OBJECT_PD },
	[RESOURCE_CQ] = { "cq", ATTRS_OF(CQ, CQN), put_cq, OBJECT_CQ },
	[RESOURCE_QP] = { "qp", ATTRS_OF(QP, LQPN), put_qp, OBJECT_QP },
	[RESOURCE_CM_ID] = { "cm_id", ATTRS_OF(CM_ID, CM_IDN), .put = put_cm_id },
	[RESOURCE_MR] = { "mr", ATTRS_OF(MR, MRN), put_mr, OBJECT_MR },
	[RESOURCE_CONTEXT] = { "ctx", ATTRS_OF(CTX, CTXN), .put = NULL },
	[RESOURCE_SRQ] = { "srq", ATTRS_OF(SRQ, SRQN), put_srq, OBJECT_SRQ },
	[RESOURCE_MR_COUNTERS] = { NULL, ATTRS_OF(MR, MRN), put_mr_counters, OBJECT_MR },
};

/* NO_OBJECT for a second handle to a QP, and for a region that is not yet complete. */
static uint32_t object_number(const struct uobject *object)
{
	uint32_t key;

	switch (object->type) {
	case OBJECT_PD:
		return container_of(object, struct upd, base)->pdn;
	case OBJECT_CQ:
		return container_of(object, struct ucq, base)->cqn;
	case OBJECT_QP:
		return object->opened ? NO_OBJECT : container_of(object, struct uqp, base)->qpn;
	case OBJECT_SRQ:
		return container_of(object, struct usrq, base)->srqn;
	default:
		key = container_of(object, struct region, base)->key;
		return key ? key >> KEY_TAG_BITS : NO_OBJECT;
	}
}

/* By their numbers, so that a dump keeps its place while contexts come and go. */
static const struct ucontext *context_from(const struct device *dev, uint32_t first)
{
	const struct ucontext *uctx, *found = NULL;

	LIST_FOREACH(uctx, &dev->contexts, link)
		if (uctx->ibdev_index == dev->ibdev_index && context_number(uctx) >= first &&
		    (!found || context_number(uctx) < context_number(found)))
			found = uctx;
	return found;
}

struct cursor {
	const struct device *dev;
	enum resource_kind kind;
	struct dump_place *place;
	const struct ucontext *uctx; /* of the place, or NULL until it is looked up */
};

static bool next_in_context(struct cursor *cursor, struct resource *out)
{
	const struct id_table *objects = &cursor->uctx->objects[kinds[cursor->kind].type];
	uint32_t *entry = &cursor->place->entry;

	if (cursor->kind == RESOURCE_CONTEXT) {
		out->number = context_number(cursor->uctx);
		out->owner = cursor->uctx->doorbells.opener;
		return !(*entry)++;
	}
	while (*entry < objects->used) {
		out->object = id_table_get(objects, (*entry)++);
		out->number = out->object ? object_number(out->object) : NO_OBJECT;
		if (out->number != NO_OBJECT) {
			out->owner = out->object->owner;
			return true;
		}
	}
	return false;
}

static bool next_resource(struct cursor *cursor, struct resource *out)
{
	struct dump_place *place = cursor->place;

	if (cursor->kind == RESOURCE_CM_ID) {
		if (!cm_next_resource(cursor->dev, place->entry, &out->id))
			return false;
		out->number = out->id.handle;
		out->owner = out->id.owner;
		place->entry = out->number + 1;
		return true;
	}
	while ((cursor->uctx = cursor->uctx ?: context_from(cursor->dev, place->context))) {
		if (place->context != context_number(cursor->uctx))
			*place = (struct dump_place){ .context = context_number(cursor->uctx) };
		if (next_in_context(cursor, out))
			return true;
		*place = (struct dump_place){ .context = place->context + 1 };
		cursor->uctx = NULL;
	}
	return false;
}

void resources_put_summary(struct device *dev, union message *reply)
{
	struct nlattr *table = nest_begin(reply, RDMA_NLDEV_ATTR_RES_SUMMARY);

	for (enum resource_kind kind = 0; kinds[kind].name; kind++) {
		struct nlattr *entry = nest_begin(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY);
		struct cursor cursor = { dev, kind, .place = &(struct dump_place){ 0 } };
		struct resource resource;
		uint64_t count = 0;

		nic_lock(dev->nic);
		while (next_resource(&cursor, &resource))
			count++;
		nic_unlock(dev->nic);
		put_string(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kinds[kind].name);
		put_u64(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count);
		nest_end(reply, entry);
	}
	nest_end(reply, table);
}

static void put_resource(const struct cursor *cursor, const struct resource *resource,
			 union message *reply)
{
	const struct resource_desc *desc = &kinds[cursor->kind];
	const struct kernel *kernel = cursor->dev->kernel;
	pid_t pid = kernel->owner_pid(kernel, resource->owner);

	put_u32(reply, desc->number, resource->number);
	if (desc->put)
		desc->put(resource, reply);
	if (pid)
		put_u32(reply, RDMA_NLDEV_ATTR_RES_PID, pid);
}

static int put_one(struct cursor *cursor, const struct nlmsghdr *request, union message *reply)
{
	struct resource resource;
	uint32_t number;

	if (!message_get_u32(request, kinds[cursor->kind].number, &number))
		return -EINVAL;
	while (next_resource(cursor, &resource)) {
		if (resource.number == number) {
			put_resource(cursor, &resource, reply);
			return 1;
		}
	}
	return -ENOENT;
}

/* A QP is on no port until it leaves RESET, and a listener on all devices never is. */
static bool is_on_port(enum resource_kind kind, const struct resource *resource)
{
	if (kind == RESOURCE_QP)
		return container_of(resource->object, struct uqp, base)->attr.port_num;
	return kind != RESOURCE_CM_ID || resource->id.on_port;
}

static int put_many(struct cursor *cursor, const struct nlmsghdr *request, union message *reply)
{
	const struct resource_desc *desc = &kinds[cursor->kind];
	bool of_port = message_find(request, RDMA_NLDEV_ATTR_PORT_INDEX), any = false;
	struct nlattr *entry, *table = nest_begin(reply, desc->table);
	struct resource resource;

	while (message_room(reply) >= ENTRY_ROOM && next_resource(cursor, &resource)) {
		if (of_port && !is_on_port(cursor->kind, &resource))
			continue;
		entry = nest_begin(reply, desc->entry);
		put_resource(cursor, &resource, reply);
		nest_end(reply, entry);
		any = true;
	}
	nest_end(reply, table);
	return any;
}

int resources_put(struct device *dev, enum resource_kind kind, const struct nlmsghdr *request,
		  struct dump_place *place, union message *reply)
{
	struct cursor cursor = { dev, kind, .place = place ?: &(struct dump_place){ 0 } };
	int result;

	nic_lock(dev->nic);
	result = place ? put_many(&cursor, request, reply) : put_one(&cursor, request, reply);
	nic_unlock(dev->nic);
	return result;
}
