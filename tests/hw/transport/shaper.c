/* Rates and shares, for senders that always have more, on a simulated port. */
#include "hw/transport/shaper.h"
#include "tests/support/test.h"

#define PORT_RATE (10000 * MBIT)
#define SENDERS 3

/* The third sender's leaf is under the root, and the others' are under one node. */
static const struct {
	uint32_t node_share, node_mbits;
	uint32_t shares[SENDERS], mbits[SENDERS];
	uint32_t expected_mbits[SENDERS];
} trees[] = {
	{ 1, 0, { 1, 1, 1 }, { 0, 0, 0 }, { 2500, 2500, 5000 } },
	{ 4, 0, { 3, 1, 1 }, { 0, 0, 0 }, { 6000, 2000, 2000 } },
	{ 1, 1000, { 7, 3, 1 }, { 0, 0, 0 }, { 700, 300, 9000 } },
	{ 1, 0, { 9, 1, 1 }, { 1000, 0, 2000 }, { 1000, 7000, 2000 } },
};

START_TEST(each_gets_its_share_up_to_its_rate)
{
	struct shaper *root = shaper_new(NULL), *node = shaper_new(root), *leaves[SENDERS];
	uint64_t sent[SENDERS] = { 0 }, ready_at[SENDERS] = { 0 }, now = SEC;

	node->share = trees[_i].node_share;
	node->rate = trees[_i].node_mbits * MBIT;
	for (int i = 0; i < SENDERS; i++) {
		leaves[i] = shaper_new(i < 2 ? node : root);
		leaves[i]->share = trees[_i].shares[i];
		leaves[i]->rate = trees[_i].mbits[i] * MBIT;
	}
	for (int i = 0; now < 2 * SEC; i = (i + 1) % SENDERS, now += 10) {
		uint32_t bytes = shaper_burst_limit(leaves[i]);

		if (ready_at[i] > now || shaper_is_ahead(leaves[i], now))
			continue;
		sent[i] += bytes;
		ready_at[i] = shaper_charge(leaves[i], now, bytes, true);
		now += NBBY * bytes * SEC / PORT_RATE;
	}
	for (int i = 0; i < SENDERS; i++) {
		ck_assert_double_eq_tol((double)NBBY * sent[i] / MBIT, trees[_i].expected_mbits[i],
					trees[_i].expected_mbits[i] / 20.0);
		shaper_use(&leaves[i], NULL);
	}
	shaper_use(&node, NULL);
	shaper_use(&root, NULL);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("shaper");

	ADD_ROWS(suite, each_gets_its_share_up_to_its_rate, trees);
	return suite;
}
