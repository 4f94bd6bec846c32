#include "tools/vm/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli/cli.h"

/* A driver waits a minute for a firmware command, and what it says then is worth having. */
#define BOOT_SECONDS 180
#define HUNG_GUEST_SECONDS 60

void guest_start(struct guest *guest, const struct boot *boot, unsigned int number,
		 const struct words *sockets)
{
	guest->number = number;
	guest->qemu = qemu_start(boot, number, sockets);
	guest->received = evbuffer_new();
	guest->unsent = evbuffer_new();
	fcntl(guest->qemu.channel, F_SETFL, O_NONBLOCK);
}

static void close_descriptor(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void fail(struct guest *guest, const char *failure)
{
	if (!guest->failure)
		guest->failure = failure;
	guest->state = GUEST_DONE;
	guest->wants_input = false;
	close_descriptor(&guest->qemu.channel);
}

void guest_tell(struct guest *guest, enum vm_message_type type, const void *payload, size_t length)
{
	struct vm_header header = { type, length };

	evbuffer_add(guest->unsent, &header, sizeof(header));
	if (length)
		evbuffer_add(guest->unsent, payload, length);
}

void guest_write_channel(struct guest *guest)
{
	evbuffer_write(guest->unsent, guest->qemu.channel);
}

static bool take_message(struct guest *guest, const struct vm_header *header,
			 const uint8_t *payload, guest_output *output)
{
	switch (header->type) {
	case VM_READY:
		if (guest->state != GUEST_BOOTING)
			return false;
		guest->state = GUEST_READY;
		return true;
	case VM_ALIVE:
		return true;
	case VM_TAINTED:
		guest->tainted = true;
		return true;
	case VM_WANT_INPUT:
		guest->wants_input = guest->state == GUEST_RUNNING;
		return true;
	case VM_STDOUT:
		output(STDOUT_FILENO, payload, header->length);
		return true;
	case VM_STDERR:
		output(STDERR_FILENO, payload, header->length);
		return true;
	case VM_EXIT:
		if (guest->state != GUEST_RUNNING || header->length != 1)
			return false;
		guest->status = payload[0];
		guest->state = GUEST_DONE;
		guest->wants_input = false;
		return true;
	}
	return false;
}

/* False if the guest has sent something that its agent never would. */
static bool take_messages(struct guest *guest, guest_output *output)
{
	struct vm_header header;

	while (evbuffer_copyout(guest->received, &header, sizeof(header)) == sizeof(header)) {
		size_t size = sizeof(header) + header.length;
		const uint8_t *message;

		if (header.length > VM_CHUNK)
			return false;
		message = evbuffer_pullup(guest->received, (ssize_t)size);
		if (!message)
			break;
		if (!take_message(guest, &header, message + sizeof(header), output))
			return false;
		evbuffer_drain(guest->received, size);
	}
	return true;
}

void guest_read_channel(struct guest *guest, guest_output *output)
{
	char bytes[VM_CHUNK];
	ssize_t got = read(guest->qemu.channel, bytes, sizeof(bytes));

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (got <= 0) {
		fail(guest, guest->state == GUEST_BOOTING ? "did not boot" : "stopped or rebooted");
		return;
	}
	guest->silent_seconds = 0;
	evbuffer_add(guest->received, bytes, got);
	if (!take_messages(guest, output))
		fail(guest, "garbled its channel to rnicemu");
}

void guest_read_console(struct guest *guest)
{
	char bytes[4096];
	ssize_t got = TEMP_FAILURE_RETRY(read(guest->qemu.console, bytes, sizeof(bytes)));

	if (got > 0)
		console_add(&guest->console, bytes, got);
	else
		close_descriptor(&guest->qemu.console);
}

void guest_tick(struct guest *guest)
{
	guest->silent_seconds++;
	if (guest->state == GUEST_BOOTING && guest->silent_seconds > BOOT_SECONDS)
		fail(guest, "hung: it was not up after three minutes");
	else if (guest->state != GUEST_BOOTING && guest->silent_seconds > HUNG_GUEST_SECONDS)
		fail(guest, "hung: it did not answer for a minute");
}

bool guest_stop(struct guest *guest)
{
	kill(guest->qemu.pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(guest->qemu.pid, NULL, 0));
	while (guest->qemu.console >= 0)
		guest_read_console(guest);
	close_descriptor(&guest->qemu.channel);
	evbuffer_free(guest->received);
	evbuffer_free(guest->unsent);
	if (guest->console.has_bug || guest->tainted)
		complain("the kernel of guest %u reported a bug; its console has:", guest->number);
	else if (guest->failure)
		complain("guest %u %s; its console ends with:", guest->number, guest->failure);
	else
		return true;
	console_print(&guest->console);
	return false;
}
