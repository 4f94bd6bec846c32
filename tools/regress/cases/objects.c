/* The provider's own bookkeeping: its tables, and the registers and records that QPs share. */
#include "tools/regress/cases/suite.h"

#include "tools/regress/protocol.h"

/* QPs come and go, so that doorbell records, registers and table slots are shared and reused. */
static void many_qps(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flows[40];

	setup.memory = 8 * KiB;
	flows[0] = open_flow(dev, &setup);
	setup.cqs_of = flows[0];
	for (size_t i = 1; i < ARRAY_SIZE(flows); i++)
		flows[i] = flow_open(dev, dev, &setup);
	for (size_t n = 0; n < 4 * ARRAY_SIZE(flows); n++) {
		size_t i = 1 + n % (ARRAY_SIZE(flows) - 1);

		flow_add(flows[i], plain("send", 100));
		flow_finish(flows[i]);
		if (!flow_random(flows[0], 0, 3)) {
			flow_close(flows[i]);
			flows[i] = flow_open(dev, dev, &setup);
		}
	}
	for (size_t i = ARRAY_SIZE(flows); i--;)
		flow_close(flows[i]);
}

/* Every case opens and closes the device around its own work. */
static void open_and_close(struct rig_dev *dev, const struct test_case *test)
{
	suite_observe("max_sge %d, max_sge_rd %d, max_srq_sge %d, max_qp_wr %d, max_qp_rd_atom %d",
		      dev->attr.max_sge, dev->attr.max_sge_rd, dev->attr.max_srq_sge,
		      dev->attr.max_qp_wr, dev->attr.max_qp_rd_atom);
}

void add_object_cases(void)
{
	suite_add(open_and_close, variants, OPEN_CASE);
	suite_add(many_qps, variants, "objects/many-qps");
}
