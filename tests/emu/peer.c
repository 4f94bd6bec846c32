#include "tests/emu/peer.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* As much of an end as the rig looks at in a peer. */
struct remote {
	struct rig_end end;
	struct rig_dev dev;
	struct ibv_qp qp;
	struct ibv_mr mr;
};

void peer_signal(int socket)
{
	ck_assert_int_eq(write(socket, "", 1), 1);
}

void peer_await(int socket)
{
	char byte;

	ck_assert(rig_readable(socket, rig_patience));
	ck_assert_int_eq(read(socket, &byte, 1), 1);
}

static void connect_over(int socket, struct rig_end *end)
{
	struct remote own = { *end, *end->dev, *end->qp, *end->buf.mr };
	struct remote *remote = xzalloc(sizeof(*remote));

	ck_assert_int_eq(write(socket, &own, sizeof(own)), sizeof(own));
	ck_assert_int_eq(recv(socket, remote, sizeof(*remote), MSG_WAITALL), sizeof(*remote));
	remote->end.dev = &remote->dev;
	remote->end.qp = &remote->qp;
	remote->end.buf.mr = &remote->mr;
	end->peer = &remote->end;
	rig_move(end, IBV_QPS_INIT);
	rig_move(end, IBV_QPS_RTR);
	rig_move(end, IBV_QPS_RTS);
	peer_signal(socket);
	peer_await(socket);
}

struct peer peer_start(struct rig_dev *dev, const char *child_device,
		       const struct rig_config *config, void (*child)(struct rig_end *, int))
{
	struct peer peer;
	int ends[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	peer.pid = fork();
	ck_assert_int_ge(peer.pid, 0);
	peer.socket = ends[!peer.pid];
	close(ends[!!peer.pid]);
	if (!peer.pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	peer.end = rig_end(peer.pid ? dev : rig_open(child_device), config);
	connect_over(peer.socket, peer.end);
	if (peer.pid)
		return peer;
	child(peer.end, peer.socket);
	_exit(0);
}

int peer_reap(const struct peer *peer)
{
	int status;

	ck_assert_int_eq(waitpid(peer->pid, &status, 0), peer->pid);
	close(peer->socket);
	return status;
}

void await_objects(const char *kind, size_t count)
{
	struct rig_timer timer = rig_timer(rig_patience);
	size_t found;

	while ((found = json_array_size(emu_json("show %s --json", kind))) != count)
		ck_assert_msg(rig_tick(&timer), "%zu %s are left, not %zu", found, kind, count);
}
