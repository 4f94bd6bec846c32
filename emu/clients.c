#include "emu/clients.h"

#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>

#include "emu/notes.h"
#include "emu/releases.h"
#include "util/log.h"
#include "util/message.h"
#include "util/shortage.h"

#define ACCEPT_PAUSE (100 * MSEC)
/* How long a client that is turned away may take to ask, while others wait to connect. */
#define HELLO_WAIT (250 * MSEC)
#define EXEC_CHECK_PERIOD (100 * MSEC)
#define REQUEST_DELAY (100 * USEC)

struct clients {
	struct daemon *daemon;
	struct sockaddr_un address;
	int fd;
	struct event *acceptable, *resume, *lonely;
	uint64_t linger;
	owner_t last_id;
	LIST_HEAD(, client) list;

	/* While a client is being turned away, `resume` waits for its request. */
	int unwelcome_fd;
	struct refusal unwelcome_why;
};

static int add_timer(struct event *timer, uint64_t delay)
{
	struct timeval timeout = { (time_t)(delay / SEC), (suseconds_t)(delay % SEC / USEC) };

	return evtimer_add(timer, &timeout);
}

static void start_lingering(struct clients *clients)
{
	if (LIST_EMPTY(&clients->list) && clients->linger != NEVER)
		add_timer(clients->lonely, clients->linger);
}

static void detach(struct client *client)
{
	if (!client->process)
		return;
	kernel_process_gone(&client->daemon->kernel, client->process);
	releases_stop(client->process);
	notes_close(client->daemon->notes, client->process);
	process_put(client->process);
	client->process = NULL;
}

static void drop(struct client *client)
{
	struct daemon *daemon = client->daemon;

	detach(client);
	if (client->exited) {
		int pidfd = event_get_fd(client->exited);

		event_free(client->exited);
		close(pidfd);
	}
	event_free(client->readable);
	event_free(client->delay);
	if (client->fd >= 0)
		close(client->fd);
	LIST_REMOVE(client, link);
	free(client);
	start_lingering(daemon->clients);
}

static void on_exit_of(evutil_socket_t fd, short what, void *client)
{
	drop(client);
}

static void on_exec_check(evutil_socket_t fd, short what, void *arg)
{
	struct client *client = arg;

	if (process_is_gone(client->process))
		drop(client);
	else
		add_timer(client->readable, EXEC_CHECK_PERIOD);
}

/*
 * A program may close descriptors that it never opened, and a kernel would keep its objects. Its
 * exit still shows on the pidfd, but an exec now shows only in its address space.
 */
static void on_hangup(struct client *client)
{
	if (!client->process || client->process->stopped || process_is_gone(client->process)) {
		drop(client);
		return;
	}
	event_del(client->readable);
	close(client->fd);
	client->fd = -1;
	evtimer_assign(client->readable, client->daemon->base, on_exec_check, client);
	add_timer(client->readable, EXEC_CHECK_PERIOD);
}

int client_resume(struct client *client, owner_t id, uint64_t exec_guard)
{
	struct client *old;

	LIST_FOREACH(old, &client->daemon->clients->list, link)
		if (old->id == id)
			break;
	if (client->process || !old || !old->process || old->pid != client->pid)
		return -ESRCH;
	/* Outside our pid namespace, every process has the pid 0. */
	if (old->process->exec_guard != exec_guard)
		return -ESRCH;
	client->id = id;
	client->process = old->process;
	old->process = NULL;
	drop(old);
	return 0;
}

static bool send_reply(int fd, struct exchange *exchange)
{
	struct iovec parts[] = { { &exchange->reply, sizeof(exchange->reply) },
				 { exchange->reply_text, exchange->reply_length } };
	size_t fd_count = 0;
	bool sent;

	while (fd_count < MESSAGE_FDS_MAX && exchange->reply_fds[fd_count] >= 0)
		fd_count++;
	sent = message_send(fd, parts, ARRAY_SIZE(parts), exchange->reply_fds,
			    exchange->reply.result < 0 ? 0 : fd_count) >= 0;
	while (fd_count)
		close(exchange->reply_fds[--fd_count]);
	return sent;
}

static void serve_request(struct client *client, int fd)
{
	struct exchange exchange;
	ssize_t length = message_receive(fd, &exchange, sizeof(exchange.request) + MESSAGE_TEXT_MAX,
					 &exchange.request_fd, 1);
	bool alive = length >= (ssize_t)sizeof(exchange.request);

	if (length < 0 && errno == EAGAIN)
		return;
	if (alive) {
		exchange.request_length = length - sizeof(exchange.request);
		exchange.request_text[exchange.request_length] = '\0';
		client_serve(client, &exchange);
		/* One that asks without reading the replies has its socket fill up. */
		alive = send_reply(fd, &exchange);
	}
	if (exchange.request_fd >= 0)
		close(exchange.request_fd);
	if (!alive)
		on_hangup(client);
}

static void on_request(evutil_socket_t fd, short what, void *arg)
{
	struct client *client = arg;

	if (!client->process || releases_allow_request(client->process))
		serve_request(client, fd);
	else if (!add_timer(client->delay, REQUEST_DELAY))
		event_del(client->readable);
}

static void on_delay_over(evutil_socket_t fd, short what, void *client)
{
	event_add(((struct client *)client)->readable, NULL);
}

/* NULL if memory runs out. */
static struct event *watch(struct client *client, int fd, short what, event_callback_fn callback)
{
	struct event *event = event_new(client->daemon->base, fd, what, callback, client);

	if (event && event_add(event, NULL)) {
		event_free(event);
		return NULL;
	}
	return event;
}

static int admit(struct clients *clients, int fd, pid_t pid, struct refusal *why)
{
	struct client *client;
	int pidfd;

	if (descriptor_is_reserved(fd, RESERVE_FROM_CONNECTIONS))
		return refuse_descriptor(why, EMFILE);
	client = calloc(1, sizeof(*client));
	if (!client)
		return refuse_memory(why, "a connection");
	client->daemon = clients->daemon;
	client->fd = fd;
	client->pid = pid;
	client->id = ++clients->last_id;
	client->delay = evtimer_new(clients->daemon->base, on_delay_over, client);
	if (!client->delay)
		goto free_client;
	client->readable = watch(client, fd, EV_READ | EV_PERSIST, on_request);
	if (!client->readable)
		goto free_delay;
	pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (pidfd >= 0) {
		client->exited = watch(client, pidfd, EV_READ, on_exit_of);
		if (!client->exited)
			goto close_pidfd;
	}
	LIST_INSERT_HEAD(&clients->list, client, link);
	evtimer_del(clients->lonely);
	return 0;

close_pidfd:
	close(pidfd);
	event_free(client->readable);
free_delay:
	event_free(client->delay);
free_client:
	free(client);
	return refuse_memory(why, "a connection");
}

/* Closes `fd`. */
static void turn_away(int fd, const struct refusal *why)
{
	struct exchange exchange = { .reply_fds = { -1, -1 } };

	/* A request that is left unread would make the close reset the connection. */
	shutdown(fd, SHUT_RD);
	recv(fd, NULL, 0, 0);
	exchange_refuse(&exchange, why);
	send_reply(fd, &exchange);
	close(fd);
}

static void on_resume(evutil_socket_t fd, short what, void *arg)
{
	struct clients *clients = arg;

	if (clients->unwelcome_fd >= 0)
		turn_away(clients->unwelcome_fd, &clients->unwelcome_why);
	clients->unwelcome_fd = -1;
	event_add(clients->acceptable, NULL);
}

/* Accepts nobody for `delay`, or until `unwelcome_fd`, if that is not -1, has its request. */
static void pause_accepting(struct clients *clients, int unwelcome_fd, uint64_t delay)
{
	event_del(clients->acceptable);
	clients->unwelcome_fd = unwelcome_fd;
	event_assign(clients->resume, clients->daemon->base, unwelcome_fd,
		     unwelcome_fd >= 0 ? EV_READ : 0, on_resume, clients);
	if (add_timer(clients->resume, delay))
		on_resume(-1, 0, clients);
}

static void admit_or_turn_away(struct clients *clients, int fd, pid_t pid)
{
	struct refusal *why = &clients->unwelcome_why;

	if (!admit(clients, fd, pid, why))
		return;
	notes_add(clients->daemon->notes, 0, why->kind, why->name, why->text);
	pause_accepting(clients, fd, HELLO_WAIT);
}

static bool is_allowed(const struct daemon_config *config, uid_t user)
{
	for (unsigned int i = 0; i < config->allowed_user_count; i++)
		if (config->allowed_users[i] == user)
			return true;
	return user == geteuid();
}

/* True if there was a connection waiting. */
static bool accept_one(struct clients *clients)
{
	int fd = accept4(clients->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct ucred peer = { .uid = (uid_t)-1 };
	socklen_t size = sizeof(peer);

	if (fd < 0 && errno != EAGAIN) {
		log_line("cannot accept a client: %m");
		pause_accepting(clients, -1, ACCEPT_PAUSE);
	}
	if (fd < 0)
		return false;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	if (is_allowed(clients->daemon->config, peer.uid)) {
		admit_or_turn_away(clients, fd, peer.pid);
	} else {
		struct refusal why;

		refuse(&why, "user-not-allowed", EACCES,
		       "the daemon of user %u refuses user %u; add --allow-user %u to the command that starts it",
		       geteuid(), peer.uid, peer.uid);
		log_line(
			"refused process %d of user %u: only the daemon's owner and the users of --allow-user may connect",
			peer.pid, peer.uid);
		turn_away(fd, &why);
	}
	return true;
}

static void on_connection(evutil_socket_t fd, short what, void *clients)
{
	accept_one(clients);
}

static void on_lonely(evutil_socket_t fd, short what, void *arg)
{
	struct clients *clients = arg;

	if (event_pending(clients->resume, EV_TIMEOUT, NULL) || accept_one(clients))
		start_lingering(clients);
	else
		daemon_stop(clients->daemon);
}

static bool is_served(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool served = !connect(fd, (const struct sockaddr *)address, sizeof(*address));

	close(fd);
	return served;
}

static int listen_at(struct sockaddr_un *address, const char *path, mode_t mode,
		     struct refusal *why)
{
	struct stat st;
	int fd, err;

	address->sun_family = AF_UNIX;
	if (strlen(path) >= sizeof(address->sun_path))
		return refuse(why, "socket-path-too-long", ENAMETOOLONG,
			      "a socket's path can have %zu bytes, and %s has %zu",
			      sizeof(address->sun_path) - 1, path, strlen(path));
	snprintf(address->sun_path, sizeof(address->sun_path), "%s", path);
	if (is_served(address))
		return refuse(why, "daemon-running", EADDRINUSE,
			      "a daemon is already running at %s", path);
	if (!lstat(path, &st) && S_ISSOCK(st.st_mode))
		unlink(path);
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	/* The file that bind makes takes the socket's mode. */
	if (fd >= 0 && !fchmod(fd, S_IRUSR | S_IWUSR) &&
	    !bind(fd, (struct sockaddr *)address, sizeof(*address)) && !chmod(path, mode) &&
	    !listen(fd, SOMAXCONN))
		return fd;
	err = refuse(why, "cannot-listen", errno, "cannot listen at %s: %m", path);
	close(fd);
	return err;
}

int clients_new(struct daemon *daemon, const struct daemon_config *config, struct refusal *why)
{
	struct sockaddr_un address;
	int fd = listen_at(&address, config->socket_path, config->allowed_user_count ? 0666 : 0600,
			   why);
	struct clients *clients;

	if (fd < 0)
		return fd;
	clients = daemon->clients = xzalloc(sizeof(*clients));
	clients->daemon = daemon;
	clients->address = address;
	clients->fd = fd;
	clients->unwelcome_fd = -1;
	clients->linger = config->linger;
	clients->acceptable =
		event_new(daemon->base, fd, EV_READ | EV_PERSIST, on_connection, clients);
	clients->resume = evtimer_new(daemon->base, on_resume, clients);
	clients->lonely = evtimer_new(daemon->base, on_lonely, clients);
	event_add(clients->acceptable, NULL);
	start_lingering(clients);
	return 0;
}

void clients_detach(struct clients *clients)
{
	struct client *client;

	LIST_FOREACH(client, &clients->list, link)
		detach(client);
}

void clients_free(struct clients *clients)
{
	unlink(clients->address.sun_path);
	event_free(clients->acceptable);
	close(clients->fd);
	for (struct client *client = LIST_FIRST(&clients->list), *next; client; client = next) {
		next = LIST_NEXT(client, link);
		drop(client);
	}
	event_free(clients->resume);
	if (clients->unwelcome_fd >= 0)
		close(clients->unwelcome_fd);
	event_free(clients->lonely);
	free(clients);
}

const struct process *daemon_process(const struct daemon *daemon, owner_t owner)
{
	const struct client *client;

	LIST_FOREACH(client, &daemon->clients->list, link)
		if (client->id == owner)
			return client->process;
	return NULL;
}

pid_t daemon_owner_pid(const struct daemon *daemon, owner_t owner)
{
	const struct process *process = daemon_process(daemon, owner);

	return process ? process_shown_pid(process) : 0;
}
