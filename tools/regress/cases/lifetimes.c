/* Making and destroying objects, and the ways out of both when the device or the heap refuses. */
#include "tools/regress/cases/suite.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/lib/rnicemu/fault.h"
#include "tools/regress/cases/kinds.h"

#define SPELLS 12
#define ROUNDS 16
#define MANY 64
/* More than a page of doorbell records, which on hns holds 1024. */
#define CROWD 1100

static void make_and_destroy(struct rig_dev *dev, const struct rig_kind *calls)
{
	RIG_OK(calls->destroy(RIG_NEW(calls->make(dev))));
}

static const struct kind *begin(struct rig_dev *dev, const struct test_case *test)
{
	const struct kind *kind = &kinds[test->value];

	kind_prepare(dev, kind);
	return kind;
}

static void require_kind(struct rig_dev *dev, const struct rig_kind *calls)
{
	void *object;

	/* Old providers refuse without setting it. */
	errno = EINVAL;
	object = calls->make(dev);
	skip_if_lacking(object, calls->name);
	RIG_OK(calls->destroy(object));
}

struct holdings {
	long blocks, pages, descriptors;
};

static struct holdings holdings(void)
{
	int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	char text[32] = "";

	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		rig_fail("/proc/self/statm: %s", strerror(errno));
	close(fd);
	/* Each new descriptor is the lowest that is free. */
	return (struct holdings){ (long)heap_blocks_since(0), strtol(text, NULL, 10), fd };
}

/* A context's pools grow for a while too, but only a leak grows in every spell of rounds. */
static void expect_no_growth(struct rig_dev *dev, const struct rig_kind *calls,
			     void (*round)(struct rig_dev *, const struct rig_kind *),
			     const char *what)
{
	struct holdings before, after = holdings();

	for (int spell = 0; spell < SPELLS; spell++) {
		before = after;
		for (int n = 0; n < ROUNDS; n++)
			round(dev, calls);
		suite_progress();
		after = holdings();
		if (after.blocks <= before.blocks && after.pages - before.pages < ROUNDS / 4 &&
		    after.descriptors <= before.descriptors)
			return;
	}
	rig_fail(
		"every %d times that a %s is %s, %ld blocks of heap, %ld pages and %ld descriptors leak",
		ROUNDS, calls->name, what, after.blocks - before.blocks, after.pages - before.pages,
		after.descriptors - before.descriptors);
}

static void cycle(struct rig_dev *dev, const struct test_case *test)
{
	const struct rig_kind *calls = begin(dev, test)->calls;

	require_kind(dev, calls);
	expect_no_growth(dev, calls, make_and_destroy, "destroyed");
	kind_release();
}

static void be_refused(struct rig_dev *dev, const struct rig_kind *calls)
{
	errno = 0;
	if (calls->make(dev))
		rig_fail("one more %s was made after a refusal", calls->name);
	if (errno <= 0)
		rig_fail("the refused %s leaves errno at %d", calls->name, errno);
}

/* False if the device allows too many for that. */
static bool run_out(struct rig_dev *dev, const struct rig_kind *calls)
{
	void *objects[MANY];
	size_t count = 0;

	for (; count < MANY && (objects[count] = calls->make(dev)); count++)
		suite_progress();
	if (count < MANY)
		expect_no_growth(dev, calls, be_refused, "refused");
	for (size_t i = 0; i < count; i++)
		RIG_OK(calls->destroy(objects[i]));
	make_and_destroy(dev, calls);
	return count < MANY;
}

static void exhaust(struct rig_dev *dev, const struct test_case *test)
{
	const struct rig_kind *calls = begin(dev, test)->calls;

	require_kind(dev, calls);
	if (!run_out(dev, calls))
		suite_skip("the device allows too many to run out");
	kind_release();
}

/* The kernel's error is passed on, and an object that could not be destroyed stays whole. */
static void kernel_refuses(struct rig_dev *dev, const struct test_case *test)
{
	const struct kind *kind = begin(dev, test);
	const struct rig_kind *calls = kind->calls;

	require_kind(dev, calls);
	require_fault(dev, "fail=%s,errno=EPERM", kind->create_verb);
	be_refused(dev, calls);
	check_error("making it", errno, EPERM);
	expect_no_growth(dev, calls, be_refused, "refused");
	RIG_OK(rnicemu_fault_clear(dev->context));
	if (kind->destroy_verb) {
		void *object = RIG_NEW(calls->make(dev));

		require_fault(dev, "fail=%s,errno=EPERM", kind->destroy_verb);
		check_error("destroying it", calls->destroy(object), EPERM);
		RIG_OK(rnicemu_fault_clear(dev->context));
		RIG_OK(calls->destroy(object));
	}
	make_and_destroy(dev, calls);
	kind_release();
}

static unsigned int silent_failures;

/* Fails the first allocation, then the second, and so on until the object needs no more. */
static void starve(struct rig_dev *dev, const struct rig_kind *calls)
{
	for (unsigned int nth = 1;; nth++) {
		void *object;

		heap_fail_nth(nth);
		errno = 0;
		object = calls->make(dev);
		if (!heap_end_failure()) {
			RIG_OK(calls->destroy(rig_new(object, calls->name)));
			return;
		}
		if (object)
			rig_fail("a %s was made though its allocation %u failed", calls->name, nth);
		silent_failures += errno != ENOMEM;
	}
}

/* The device allows only a few, so one that stays behind in the kernel is soon missed. */
static void no_memory(struct rig_dev *dev, const struct test_case *test)
{
	const struct rig_kind *calls = begin(dev, test)->calls;

	require_kind(dev, calls);
	expect_no_growth(dev, calls, starve, "short of memory");
	kind_release();
}

static void no_memory_errno(struct rig_dev *dev, const struct test_case *test)
{
	const struct rig_kind *calls = begin(dev, test)->calls;

	require_kind(dev, calls);
	starve(dev, calls);
	if (silent_failures)
		rig_fail("a %s that is short of memory does not set errno to ENOMEM", calls->name);
	kind_release();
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
	const struct kind *kind = begin(dev, test);
	const struct rig_kind *calls = kind->calls;
	struct rig_dev inside = *dev;
	void *object;

	inside.pd = allocating_domain(dev);
	require_kind(&inside, calls);
	object = RIG_NEW(calls->make(&inside));
	if (kind->holds_domain)
		expect_busy(ibv_dealloc_pd(inside.pd), "a parent domain");
	RIG_OK(calls->destroy(object));
	run_out(&inside, calls);
	if (!kind->composite)
		expect_no_growth(&inside, calls, starve, "short of memory");
	RIG_OK(ibv_dealloc_pd(inside.pd));
	check_value("the count of buffers that were never given back", allocator_loans, 0);
	kind_release();
}

static void nested_domains(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_parent_domain_init_attr init = {
		.pd = dev->pd, .td = ibv_alloc_td(dev->context, &(struct ibv_td_init_attr){})
	};
	struct ibv_pd *parents[2];

	skip_if_lacking(init.td, "a thread domain");
	for (size_t i = 0; i < ARRAY_SIZE(parents); i++)
		parents[i] = RIG_NEW(ibv_alloc_parent_domain(dev->context, &init));
	for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
		expect_busy(ibv_dealloc_td(init.td), "a thread domain");
		expect_busy(ibv_dealloc_pd(dev->pd), "the PD of a parent domain");
		RIG_OK(ibv_dealloc_pd(parents[i]));
	}
	RIG_OK(ibv_dealloc_td(init.td));
}

/*
 * Pages of doorbell records fill up, get holes, and go in another order than they came. A flow is
 * open throughout, and another takes the freed records each time.
 */
static void crowd(struct rig_dev *dev, const struct test_case *test)
{
	static const struct {
		size_t first, step;
	} culls[] = { { 0, 7 }, { CROWD / 2, 1 }, { 1, 2 }, { 0, 1 } };
	struct flow *witness = open_flow(dev, &test->setup);
	const struct rig_kind *calls = begin(dev, test)->calls;
	void *objects[CROWD];

	for (size_t i = 0; i < CROWD; i++)
		objects[i] = RIG_NEW(calls->make(dev));
	for (size_t n = 0; n < ARRAY_SIZE(culls); n++) {
		struct flow *newcomer = flow_open(dev, dev, &test->setup);

		warm_up(newcomer);
		for (size_t i = culls[n].first; i < CROWD; i += culls[n].step) {
			if (objects[i])
				RIG_OK(calls->destroy(objects[i]));
			objects[i] = NULL;
			suite_progress();
		}
		warm_up(witness);
		warm_up(newcomer);
		flow_close(newcomer);
	}
	flow_close(witness);
	kind_release();
}

static struct test_case *add_for_kind(void (*run)(struct rig_dev *, const struct test_case *),
				      const struct kind *kind, const char *subject)
{
	struct test_case *test =
		suite_add(run, variants, "lifetime/%s/%s", kind->calls->name, subject);

	test->value = kind - kinds;
	test->checks_leaks = true;
	return test;
}

void add_lifetime_cases(void)
{
	for (const struct kind *kind = kinds; kind->calls; kind++) {
		add_for_kind(cycle, kind, "cycle");
		if (kind->few)
			add_for_kind(exhaust, kind, "exhausted")->nic_keys = kind->few;
		if (kind->create_verb)
			add_for_kind(kernel_refuses, kind, "refused");
		if (!kind->composite) {
			add_for_kind(no_memory, kind, "no-memory")->nic_keys = kind->few;
			add_for_kind(no_memory_errno, kind, "errno");
		}
		if (kind->in_domain)
			add_for_kind(in_parent_domain, kind, "parent-domain")->nic_keys = kind->few;
		if (kind->crowds)
			add_for_kind(crowd, kind, "crowd")->setup.srq =
				kind->calls == &rig_kinds[RIG_SRQ];
	}
	suite_add(nested_domains, variants, "lifetime/td/in-use")->checks_leaks = true;
	suite_add(in_use, variants, "lifetime/qp/in-use");
	suite_add(in_use, variants, "lifetime/srq/in-use")->setup.srq = true;
}
