/*
 * One thread accepts, and another serves the guest. That one sleeps in a plain read, which is the
 * shortest way from a doorbell to the NIC.
 */
#include "pci/server.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 8
#define ACCEPT_RETRY (100 * MSEC)

struct pci_server {
	struct pci_device *device;
	struct pci_host *host;
	char *path; /* absolute, since a daemon leaves its working folder */
	int listener;
	pthread_t acceptor;
	bool started;

	/* These belong to the acceptor. */
	int connection; /* -1 while there is no guest */
	pthread_t guest;
};

static void *serve_guest(void *arg)
{
	struct pci_server *server = arg;

	prctl(PR_SET_NAME, "pci-guest");
	pci_serve(server->connection, server->device, server->host);
	return NULL;
}

static void drop_guest(struct pci_server *server)
{
	if (server->connection < 0)
		return;
	shutdown(server->connection, SHUT_RDWR);
	pthread_join(server->guest, NULL);
	close(server->connection);
	server->connection = -1;
}

static bool has_guest(const struct pci_server *server)
{
	struct pollfd hang_up = { .fd = server->connection, .events = POLLRDHUP };

	return server->connection >= 0 && poll(&hang_up, 1, 0) <= 0;
}

static int admit(struct pci_server *server, int connection, struct refusal *why)
{
	struct ucred peer = { .uid = -1 };
	socklen_t size = sizeof(peer);
	int err;

	getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	if (peer.uid != geteuid())
		return refuse(why, "pci-socket-owner", EACCES,
			      "user %u may not use %s; run QEMU as the daemon's user, %u", peer.uid,
			      server->path, geteuid());
	if (has_guest(server))
		return refuse(why, "pci-socket-busy", EBUSY,
			      "%s has a guest already; give each guest a NIC of its own",
			      server->path);
	drop_guest(server);
	server->connection = connection;
	err = pthread_create(&server->guest, NULL, serve_guest, server);
	if (!err)
		return 0;
	server->connection = -1;
	return refuse_as(why, NOTE_EMULATOR, "daemon-resources", err,
			 "cannot start a thread for a guest: %s", strerror(err));
}

/* Meanwhile it clears up after a guest that leaves. */
static void await_caller(struct pci_server *server)
{
	struct pollfd fds[] = { { .fd = server->listener, .events = POLLIN }, { 0 } };

	while (!fds[0].revents) {
		fds[1] = (struct pollfd){ .fd = server->connection };
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[1].revents)
			drop_guest(server);
	}
}

static void *accept_guests(void *arg)
{
	struct pci_server *server = arg;
	struct pci_host *host = server->host;

	prctl(PR_SET_NAME, "pci-accept");
	for (;;) {
		struct refusal why;
		int connection;

		await_caller(server);
		connection = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
		/* That is how accept() says that the listener has been shut down. */
		if (connection < 0 && errno == EINVAL)
			break;
		if (connection < 0) {
			usleep(ACCEPT_RETRY / USEC);
		} else if (admit(server, connection, &why)) {
			host->lock(host);
			host->report(host, &why);
			host->unlock(host, false);
			close(connection);
		}
	}
	drop_guest(server);
	return NULL;
}

static bool is_abandoned(const struct sockaddr_un *address)
{
	/* A datagram socket tells a listener by EPROTOTYPE, and so does not disturb it. */
	int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct stat st;
	bool is_socket = !lstat(address->sun_path, &st) && S_ISSOCK(st.st_mode);
	bool refused = connect(probe, address, sizeof(*address)) && errno == ECONNREFUSED;

	close(probe);
	return is_socket && refused;
}

static int listen_at(const char *path, struct refusal *why)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd, err;

	if (strlen(path) >= sizeof(address.sun_path))
		return refuse(why, "cannot-listen", ENAMETOOLONG,
			      "pci=%s: a socket's path has at most %zu bytes", path,
			      sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path));
	if (is_abandoned(&address))
		unlink(path);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	/* The file that bind() makes takes its mode from the socket. */
	if (fd >= 0 && !fchmod(fd, S_IRUSR | S_IWUSR) && !bind(fd, &address, sizeof(address)) &&
	    !listen(fd, BACKLOG))
		return fd;
	err = refuse(why, "cannot-listen", errno, "pci=%s: cannot listen there: %s", path,
		     errno == EADDRINUSE ? "a file or another NIC has that name" : strerror(errno));
	if (fd >= 0)
		close(fd);
	return err;
}

int pci_server_new(const char *path, struct pci_device *device, struct pci_host *host,
		   struct pci_server **out, struct refusal *why)
{
	int listener = listen_at(path, why);
	struct pci_server *server;

	if (listener < 0)
		return listener;
	server = xzalloc(sizeof(*server));
	server->device = device;
	server->host = host;
	server->path = realpath(path, NULL) ?: xasprintf("%s", path);
	server->listener = listener;
	server->connection = -1;
	*out = server;
	return 0;
}

int pci_server_start(struct pci_server *server)
{
	int err = pthread_create(&server->acceptor, NULL, accept_guests, server);

	server->started = !err;
	return -err;
}

void pci_server_free(struct pci_server *server)
{
	unlink(server->path);
	shutdown(server->listener, SHUT_RDWR);
	if (server->started)
		pthread_join(server->acceptor, NULL);
	close(server->listener);
	free(server->path);
	free(server);
}
