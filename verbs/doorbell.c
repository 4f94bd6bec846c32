#include "verbs/doorbell.h"

#include "verbs/driver.h"

static void ring_qp(struct uobject *object)
{
	nic_assume_qp_rung(object->uctx->dev->nic, uqp_of_object(object)->qpn);
}

static void ring_cq(struct uobject *object)
{
	const struct device *dev = object->uctx->dev;
	struct ucq *cq = container_of(object, struct ucq, base);

	if (dev->driver->read_arming)
		dev->driver->read_arming(cq);
	else
		nic_assume_cq_rung(dev->nic, cq->cqn);
}

void srq_flush_doorbells(void *front_end, void *srq)
{
	const struct device *dev = front_end;

	dev->driver->read_srq_doorbell(srq);
}

/* Reads before it writes, so that an idle word stays in every cache. */
static uint64_t take(_Atomic uint64_t *word)
{
	return atomic_load(word) ? atomic_exchange(word, 0) : 0;
}

#define FOR_EACH_BIT(index, word, base)                                             \
	for (uint64_t bits_##index = take(word), index;                             \
	     bits_##index &&                                                        \
	     (index = 64 * (uint64_t)(base) + __builtin_ctzll(bits_##index), true); \
	     bits_##index &= bits_##index - 1)

static bool answer(struct bell_set *set, const struct id_table *objects,
		   void (*ring)(struct uobject *))
{
	bool any = false;

	for (size_t top = 0; top < ARRAY_SIZE(set->top); top++) {
		FOR_EACH_BIT(middle, &set->top[top], top) {
			FOR_EACH_BIT(leaf, &set->middle[middle], middle) {
				FOR_EACH_BIT(handle, &set->leaves[leaf], leaf) {
					struct uobject *object = id_table_get(objects, handle);

					if (object)
						ring(object);
					any = true;
				}
			}
		}
	}
	return any;
}

static bool sweep(struct ucontext *uctx, bool thorough)
{
	struct nic *nic = uctx->dev->nic;
	bool changed = uctx->dev->driver->read_uar(uctx), wrapped = uctx->bells->wrapped;

	nic_set_uar_stock(nic, uctx->uar_number, wrapped);
	if (!wrapped && (changed || thorough))
		nic_assume_uar_rung(nic, uctx->uar_number);
	return changed;
}

bool context_answer_bells(struct ucontext *uctx)
{
	bool qps = answer(&uctx->bells->qps, &uctx->objects[OBJECT_QP], ring_qp);
	bool cqs = answer(&uctx->bells->cqs, &uctx->objects[OBJECT_CQ], ring_cq);

	return sweep(uctx, false) || qps || cqs;
}

bool device_answer_bells(struct device *dev)
{
	struct ucontext *uctx;
	bool any = false;

	LIST_FOREACH(uctx, &dev->contexts, link)
		any |= context_answer_bells(uctx);
	return any;
}

enum sweep_result device_sweep(struct device *dev, bool thorough)
{
	enum sweep_result result = SWEEP_UNNEEDED;
	struct ucontext *uctx;

	LIST_FOREACH(uctx, &dev->contexts, link) {
		if (uctx->bells->wrapped)
			continue;
		if (sweep(uctx, thorough))
			result = SWEEP_RANG;
		else if (result == SWEEP_UNNEEDED)
			result = SWEEP_QUIET;
	}
	return result;
}
