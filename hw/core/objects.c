#include "hw/core/objects.h"

#include <inttypes.h>
#include <stdlib.h>

#include "util/shortage.h"

#define LEAST_RING_DEPTH 64
/* No vendor has a larger entry, and with this no ring's size overflows. */
#define MAX_ENTRY_SHIFT 12

void *object_find(const struct id_table *table, const char *kind, uint32_t number,
		  struct refusal *why)
{
	void *object = id_table_get(table, number);

	if (!object)
		refuse(why, "no-such-object", EINVAL, "there is no %s %#x", kind, number);
	return object;
}

void *object_alloc(const struct nic *nic, size_t size, struct refusal *why)
{
	void *object;

	if (nic->dead) {
		refuse(why, "device-failed", EIO, "the device has failed");
		return NULL;
	}
	object = calloc(1, size);
	if (!object)
		refuse_memory(why, "one more object");
	return object;
}

int object_add(struct id_table *table, void *object, uint32_t *number, struct refusal *why)
{
	if (!id_table_add(table, object, number))
		return 0;
	if (id_table_full(table))
		return refuse(why, "limit-reached", ENOMEM, "all %u numbers are in use",
			      table->limit);
	return refuse_memory(why, "one more object");
}

int check_limit(const struct nic *nic, const char *name, uint32_t used, uint32_t limit,
		struct refusal *why)
{
	if (used < limit)
		return 0;
	return refuse(why, "limit-reached", ENOMEM, "%s has reached its %s of %u",
		      nic->model->title, name, limit);
}

int check_queue_limit(const struct nic *nic, const char *name, uint32_t used, uint32_t limit,
		      bool reserved, uint32_t reserved_used, struct refusal *why)
{
	if (reserved)
		return check_limit(nic, "number of reserved queues", reserved_used, RESERVED_QUEUES,
				   why);
	return check_limit(nic, name, used - reserved_used, limit, why);
}

int check_unused(const char *kind, uint32_t number, uint32_t users, struct refusal *why)
{
	if (!users)
		return 0;
	return refuse(why, "object-busy", EBUSY, "%s %#x is still in use by %u other object%s",
		      kind, number, users, users == 1 ? "" : "s");
}

void domain_count_user(const struct id_table *domains, uint32_t number, int change)
{
	struct domain *domain = id_table_get(domains, number);

	if (domain)
		domain->users += change;
}

uint32_t deepest_ring(uint32_t limit)
{
	return roundup_pow2(MAX(limit, LEAST_RING_DEPTH));
}

int check_ring(const struct ring_config *ring, const struct mtt *buffer, const char *name,
	       uint32_t max_depth, struct refusal *why)
{
	uint64_t end;

	if (!is_pow2(ring->depth) || ring->depth > max_depth)
		return refuse(why, "ring-depth", EINVAL,
			      "the %s has %u entries, and needs a power of two up to %u", name,
			      ring->depth, max_depth);
	if (ring->shift > MAX_ENTRY_SHIFT)
		return refuse(why, "ring-entry-size", EINVAL, "the %s has entries of 2^%u bytes",
			      name, ring->shift);
	end = ring->offset + ((uint64_t)ring->depth << ring->shift);
	if (end > buffer->length)
		return refuse(why, "ring-outside-buffer", EINVAL,
			      "the %s ends at byte %" PRIu64 " of a buffer of %" PRIu64, name, end,
			      buffer->length);
	if (ring->record % sizeof(uint32_t))
		return refuse(why, "record-unaligned", EINVAL,
			      "the %s has its doorbell record at %#" PRIx64
			      ", which is not aligned",
			      name, ring->record);
	return 0;
}

static int alloc_domain(struct nic *nic, struct id_table *domains, const char *limit_name,
			uint32_t *number, struct refusal *why)
{
	struct domain *domain;
	int err = check_limit(nic, limit_name, domains->count, domains->limit, why);

	if (err)
		return err;
	domain = object_alloc(nic, sizeof(*domain), why);
	if (!domain)
		return -why->code;
	err = object_add(domains, domain, number, why);
	if (err)
		free(domain);
	return err;
}

static int free_domain(struct id_table *domains, const char *kind, uint32_t number,
		       struct refusal *why)
{
	struct domain *domain = object_find(domains, kind, number, why);
	int err = domain ? check_unused(kind, number, domain->users, why) : -EINVAL;

	if (err)
		return err;
	id_table_remove(domains, number);
	free(domain);
	return 0;
}

int nic_alloc_pd(struct nic *nic, uint32_t *pd, struct refusal *why)
{
	return alloc_domain(nic, &nic->pds, "max_pd", pd, why);
}

int nic_free_pd(struct nic *nic, uint32_t pd, struct refusal *why)
{
	return free_domain(&nic->pds, "PD", pd, why);
}

int nic_alloc_xrcd(struct nic *nic, uint32_t *xrcd, struct refusal *why)
{
	int err = model_require(nic->model, FEATURE_XRC, "XRC", why);

	return err ? err : alloc_domain(nic, &nic->xrcds, "number of XRC domains", xrcd, why);
}

int nic_free_xrcd(struct nic *nic, uint32_t xrcd, struct refusal *why)
{
	return free_domain(&nic->xrcds, "XRC domain", xrcd, why);
}

int nic_check_pd_unused(const struct nic *nic, uint32_t pd, struct refusal *why)
{
	const struct domain *domain = object_find(&nic->pds, "PD", pd, why);

	return domain ? check_unused("PD", pd, domain->users, why) : -EINVAL;
}
