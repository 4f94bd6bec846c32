/*
 * Requests that come before their listener. Programs such as perftest and qperf tell the client to
 * go ahead and only then listen. With hardware the server wins that race, since making a QP takes
 * the client milliseconds; on one busy machine it may not. So a request waits a little.
 */
#pragma once

#include "verbs/cm/connection.h"

/* False if too many wait already. */
bool early_hold(const struct received *request);
/* Hands the requests for that port back to connection_receive(). */
void early_release(struct cm *cm, uint16_t port_space, uint16_t port);
/* Gives the listener's owner a line if the request is one that has waited for it. */
void early_explain(const struct received *request, const struct cm_id *listener);
/* Forgets the request that this REJ withdraws, if it is waiting. */
void early_withdraw(const struct received *rej);
void early_forget_all(struct cm *cm);
