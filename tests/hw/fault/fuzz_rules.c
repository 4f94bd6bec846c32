/* Fuzzes fault rules, one a line, and runs some traffic under those that are accepted. */
#include <assert.h>
#include <stdlib.h>

#include "emu/config/rule.h"
#include "hw/fault/set.h"
#include "tests/support/sim.h"

#define MAX_RULES 8

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void run_traffic(struct sim *sim, struct sim_qp *from, struct sim_qp *to)
{
	static const enum wr_opcode work[] = { WR_SEND, WR_READ, WR_WRITE_IMM, WR_FETCH_ADD };

	for (size_t i = 0; i < ARRAY_SIZE(work); i++) {
		struct send_wr *wr =
			sim_wr(from, work[i], SIM_GUARD, work[i] == WR_FETCH_ADD ? 8 : 2500);

		wr->remote_addr = SIM_MEMORY / 2;
		sim_post_recv(to, SIM_MEMORY / 4, 2500);
		sim_post(from, wr);
	}
	sim_run(sim, NULL, sim_now + 150 * MSEC);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *rest = text;
	struct sim *sim = sim_new(1, NULL);
	struct sim_qp *from = sim_qp(sim, QP_RC), *to = sim_qp(sim, QP_RC);

	sim_connect(from, to);
	for (int i = 0; i < MAX_RULES && rest; i++) {
		const char *line = strsep(&rest, "\n");
		struct refusal why = { "" };
		struct fault_rule rule;

		if (fault_rule_parse(line, &rule, &why))
			assert(why.text[0]);
		else
			sim_fault(sim, "%s", line);
	}
	if (sim->nic->faults)
		run_traffic(sim, from, to);
	sim_free(sim);
	free(text);
	return 0;
}
