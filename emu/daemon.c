#include "emu/daemon.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/thread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "emu/clients.h"
#include "emu/control/listing.h"
#include "emu/control/tracer.h"
#include "emu/faults.h"
#include "emu/machine.h"
#include "emu/notes.h"
#include "emu/workers.h"
#include "util/log.h"
#include "wire/capture.h"

static void on_signal(evutil_socket_t number, short what, void *daemon)
{
	daemon_stop(daemon);
}

static void catch_signals(struct daemon *daemon)
{
	static const int numbers[ARRAY_SIZE(daemon->signals)] = { SIGINT, SIGTERM, SIGHUP };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		daemon->signals[i] = evsignal_new(daemon->base, numbers[i], on_signal, daemon);
		evsignal_add(daemon->signals[i], NULL);
	}
}

/* Each client costs four descriptors, and each of its files one or two. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static int add_machines_of_kind(struct daemon *daemon, const struct daemon_config *config,
				bool for_guests, struct refusal *why)
{
	int err = 0;

	for (unsigned int i = 0; !err && i < config->nic_count; i++) {
		struct device_config nic = config->nics[i];

		nic.link.capture = daemon->capture;
		nic.link.ethernet_switch = daemon->ethernet_switch;
		if ((nic.link.kind == LINK_GUEST) == for_guests)
			err = machine_new(daemon, &nic, why);
	}
	return err;
}

static int add_machines(struct daemon *daemon, const struct daemon_config *config,
			struct refusal *why)
{
	int err = config->pcap ? capture_open(config->pcap, &daemon->capture, why) : 0;

	if (!err)
		err = switch_open(&config->vxlan, daemon->capture, &daemon->ethernet_switch, why);
	if (!err)
		err = add_machines_of_kind(daemon, config, false, why);
	if (!err)
		err = add_machines_of_kind(daemon, config, true, why);
	return err;
}

static int start_threads(struct daemon *daemon, struct refusal *why)
{
	int err;

	daemon->workers = workers_new(daemon);
	err = daemon->workers ? 0 : -errno;
	for (unsigned int i = 0; !err && i < daemon->machine_count; i++)
		err = machine_start(daemon->machines[i]);
	return err ? refuse(why, "daemon-resources", -err, "cannot start a thread: %s",
			    strerror(-err)) :
		     0;
}

static pid_t owner_pid(const struct kernel *kernel, owner_t owner)
{
	return daemon_owner_pid(container_of(kernel, struct daemon, kernel), owner);
}

int daemon_start(const struct daemon_config *config, struct daemon **out, struct refusal *why)
{
	struct daemon *daemon;
	struct event_base *base;
	char *root;
	int err;

	raise_file_limit();
	evthread_use_pthreads();
	base = event_base_new();
	if (!base)
		return refuse(why, "daemon-resources", errno, "cannot make an event loop: %m");
	daemon = xzalloc(sizeof(*daemon));
	daemon->config = config;
	daemon->base = base;
	daemon->stopper = -1;
	log_start();
	control_init();
	kernel_init(&daemon->kernel, base);
	daemon->kernel.set_fault = client_set_fault;
	daemon->kernel.owner_pid = owner_pid;
	catch_signals(daemon);
	daemon->notes = notes_new(config->quiet, config->guest_notes);
	root = xasprintf("%s" ROOT_SUFFIX, config->socket_path);
	/* First, so that a daemon that is already there keeps its capture and its tree. */
	err = clients_new(daemon, config, why);
	if (!err)
		err = add_machines(daemon, config, why);
	daemon->tracer = tracer_new(daemon);
	if (!err)
		err = kernel_start(&daemon->kernel, root, why);
	if (!err)
		err = start_threads(daemon, why);
	free(root);
	if (err)
		daemon_free(daemon);
	else
		*out = daemon;
	return err;
}

void daemon_run(struct daemon *daemon)
{
	event_base_dispatch(daemon->base);
}

void daemon_stop(struct daemon *daemon)
{
	event_base_loopbreak(daemon->base);
}

void daemon_free(struct daemon *daemon)
{
	unsigned int count = daemon->machine_count;

	for (unsigned int i = 0; i < count; i++)
		machine_stop(daemon->machines[i]);
	if (daemon->workers)
		workers_free(daemon->workers);
	daemon->workers = NULL;
	listings_end(daemon);
	tracer_free(daemon->tracer);
	if (daemon->clients)
		clients_detach(daemon->clients);
	kernel_fini(&daemon->kernel);
	for (unsigned int i = 0; i < count; i++)
		machine_free(daemon->machines[i]);
	switch_close(daemon->ethernet_switch);
	if (daemon->capture)
		capture_close(daemon->capture);
	/* Whoever waits for the hang-up, as `rnicemu stop` does, then finds everything done. */
	if (daemon->clients)
		clients_free(daemon->clients);
	notes_free(daemon->notes);
	for (size_t i = 0; i < ARRAY_SIZE(daemon->signals); i++)
		event_free(daemon->signals[i]);
	event_base_free(daemon->base);
	log_stop();
	free(daemon);
}
