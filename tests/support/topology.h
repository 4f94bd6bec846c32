/* The NICs that a data test runs between, and the interface that it posts through. */
#pragma once

#include "tests/support/emu.h"

struct topology {
	const char *from, *to; /* models; a NULL `to` means the same NIC */
	bool builders;	       /* ibv_wr_* rather than ibv_post_send */
};

#define BOTH_INTERFACES(from, to) \
	{ from, to, false },      \
	{                         \
		from, to, true    \
	}

struct devices {
	struct rig_dev *from, *to;
};

/* Starts the daemon, and opens the sender's and the receiver's device. */
struct devices topology_open(const struct topology *topology);
struct rig_config topology_config(const struct topology *topology, enum ibv_qp_type type);
/* Both of those, and a connected pair. */
struct rig_pair topology_pair(const struct topology *topology, enum ibv_qp_type type);

/* The next completion, which must be a success with that opcode, from that end's QP. */
struct ibv_wc expect_done(struct rig_end *end, enum ibv_wc_opcode opcode);
