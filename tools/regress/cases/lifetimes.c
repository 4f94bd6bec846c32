/* Making and destroying objects, and the ways out of both when the device refuses. */
#include "tools/regress/cases/suite.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#define SPELLS 12
#define ROUNDS 32
#define MANY 64

/* The NIC key that allows only a few of a kind, where there is one. */
static const char *const few[RIG_KINDS] = {
	[RIG_PD] = "max_pd=8",	 [RIG_MR] = "max_mr=8", [RIG_CQ] = "max_cq=8",
	[RIG_SRQ] = "max_srq=8", [RIG_QP] = "max_qp=8", [RIG_XRC] = "max_srq=8",
};

static void *make_or_skip(struct rig_dev *dev, const struct rig_kind *kind)
{
	void *object;

	/* Old providers refuse without setting it. */
	errno = EINVAL;
	object = kind->make(dev);
	skip_if_lacking(object, kind->name);
	return object;
}

struct holdings {
	long heap, pages, descriptors;
};

static struct holdings holdings(void)
{
	int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	char text[32] = "";

	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		rig_fail("/proc/self/statm: %s", strerror(errno));
	close(fd);
	/* Each new descriptor is the lowest that is free. */
	return (struct holdings){ (long)mallinfo2().uordblks, strtol(text, NULL, 10), fd };
}

/* The allocator's caches grow for a while too, but only a leak grows in every spell of rounds. */
static void expect_no_leak(struct rig_dev *dev, const struct rig_kind *kind,
			   void (*round)(struct rig_dev *, const struct rig_kind *),
			   const char *what)
{
	struct holdings before, after = holdings();

	for (int spell = 0; spell < SPELLS; spell++) {
		before = after;
		for (int n = 0; n < ROUNDS; n++)
			round(dev, kind);
		suite_progress();
		after = holdings();
		if (after.heap - before.heap < ROUNDS * (long)sizeof(void *) &&
		    after.pages - before.pages < ROUNDS &&
		    after.descriptors - before.descriptors < ROUNDS)
			return;
	}
	rig_fail("each %s that is %s leaks %ld bytes of heap, %ld pages and %ld descriptors",
		 kind->name, what, (after.heap - before.heap) / ROUNDS,
		 (after.pages - before.pages) / ROUNDS,
		 (after.descriptors - before.descriptors) / ROUNDS);
}

static void make_and_destroy(struct rig_dev *dev, const struct rig_kind *kind)
{
	RIG_OK(kind->destroy(RIG_NEW(kind->make(dev))));
}

static void cycle(struct rig_dev *dev, const struct test_case *test)
{
	const struct rig_kind *kind = &rig_kinds[test->value];

	RIG_OK(kind->destroy(make_or_skip(dev, kind)));
	expect_no_leak(dev, kind, make_and_destroy, "destroyed");
}

static void be_refused(struct rig_dev *dev, const struct rig_kind *kind)
{
	errno = 0;
	if (kind->make(dev))
		rig_fail("one more %s was made after a refusal", kind->name);
	if (errno <= 0)
		rig_fail("the refused %s leaves errno at %d", kind->name, errno);
}

/* False if the device allows too many for that. */
static bool run_out(struct rig_dev *dev, const struct rig_kind *kind)
{
	void *objects[MANY] = { make_or_skip(dev, kind) };
	size_t count = 1;

	for (; count < MANY && (objects[count] = kind->make(dev)); count++)
		suite_progress();
	if (count < MANY)
		expect_no_leak(dev, kind, be_refused, "refused");
	for (size_t i = 0; i < count; i++)
		RIG_OK(kind->destroy(objects[i]));
	make_and_destroy(dev, kind);
	return count < MANY;
}

static void exhaust(struct rig_dev *dev, const struct test_case *test)
{
	if (!run_out(dev, &rig_kinds[test->value]))
		suite_skip("the device allows too many to run out");
}

static void expect_busy(int err, const char *what)
{
	if (err != EBUSY)
		rig_fail("destroying %s that is in use returned %d, not EBUSY", what, err);
}

/* A refusal to destroy must leave the object whole. */
static void in_use(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < 4; n++) {
		expect_busy(ibv_dealloc_pd(dev->pd), "a PD");
		expect_busy(ibv_destroy_cq(flow->from->end->cq), "a CQ");
		if (test->setup.srq)
			expect_busy(ibv_destroy_srq(flow->to->end->srq), "an SRQ");
		flow_mix(flow, LAP / 4);
		flow_post(flow);
	}
	flow_close(flow);
}

/* The kernel knows nothing of parent domains, so the provider alone counts their users. */
static void in_parent_domain(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_parent_domain_init_attr init = { .pd = dev->pd };
	const struct rig_kind *kind = &rig_kinds[test->value];
	struct rig_dev inside = *dev;
	void *object;

	inside.pd = ibv_alloc_parent_domain(dev->context, &init);
	skip_if_lacking(inside.pd, "a parent domain");
	object = make_or_skip(&inside, kind);
	if (kind == &rig_kinds[RIG_QP])
		expect_busy(ibv_dealloc_pd(inside.pd), "a parent domain");
	RIG_OK(kind->destroy(object));
	run_out(&inside, kind);
	RIG_OK(ibv_dealloc_pd(inside.pd));
}

static void add_for_kind(void (*run)(struct rig_dev *, const struct test_case *), unsigned int kind,
			 const char *subject, const char *nic_keys)
{
	struct test_case *test =
		suite_add(run, variants, "lifetime/%s/%s", rig_kinds[kind].name, subject);

	test->value = kind;
	test->nic_keys = nic_keys;
}

void add_lifetime_cases(void)
{
	for (unsigned int kind = 0; kind < RIG_KINDS; kind++) {
		add_for_kind(cycle, kind, "cycle", NULL);
		if (few[kind])
			add_for_kind(exhaust, kind, "exhausted", few[kind]);
		if (kind == RIG_SRQ || kind == RIG_QP || kind == RIG_XRC)
			add_for_kind(in_parent_domain, kind, "parent-domain", few[kind]);
	}
	suite_add(in_use, variants, "lifetime/qp/in-use");
	suite_add(in_use, variants, "lifetime/srq/in-use")->setup.srq = true;
}
