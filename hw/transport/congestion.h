/*
 * RoCEv2 congestion management (IBA annex A17.9.3). A QP answers packets that a switch has marked
 * with a CNP, and lowers its rate when it gets one, by the DCQCN algorithm.
 */
#pragma once

#include "wire/packet.h"

struct qp;

/* All zeros is a QP that has met no congestion. */
struct congestion {
	bool owes_cnp;
	uint64_t next_cnp_at;

	uint64_t rate;	  /* bits a second; 0 for no limit */
	uint64_t target;  /* the rate before the last cut, which recovery aims at */
	uint32_t alpha;	  /* how congested the path seems */
	uint32_t periods; /* since the last cut */
	uint64_t period_start;
	uint64_t busy_until;
};

/* `count` packets with the mark have reached the QP. */
void congestion_marked(struct qp *qp, unsigned int count);
/* In the QP's turn, since a packet cannot be sent while another is being received. */
void congestion_send_cnp(struct qp *qp);
void congestion_take_cnp(struct qp *qp);

/* Around a burst of a QP that has a rate: the most bytes in it, and when the next may follow. */
uint32_t congestion_burst_limit(struct qp *qp);
uint64_t congestion_next_burst(struct qp *qp, uint64_t packets, uint64_t bytes);
