/* One guest's stream of messages. Nothing here waits for the guest with the NIC's lock held. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pci/server.h"
#include "util/stream.h"

static void close_descriptors(struct pci_message *message)
{
	while (message->fd_count)
		close(message->fds[--message->fd_count]);
}

/* Descriptors come with a message's first byte, so no read may go past the end of a message. */
static bool receive_header(int connection, struct pci_message *message, bool *lost_descriptors)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(message->fds))];
	struct iovec vector = { &message->header, sizeof(message->header) };
	struct msghdr received = { .msg_iov = &vector,
				   .msg_iovlen = 1,
				   .msg_control = control,
				   .msg_controllen = sizeof(control) };
	ssize_t length = TEMP_FAILURE_RETRY(recvmsg(connection, &received, MSG_CMSG_CLOEXEC));
	const struct cmsghdr *rights = length > 0 ? CMSG_FIRSTHDR(&received) : NULL;

	if (rights && rights->cmsg_type == SCM_RIGHTS) {
		message->fd_count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(message->fds, CMSG_DATA(rights), message->fd_count * sizeof(int));
	}
	*lost_descriptors = received.msg_flags & MSG_CTRUNC;
	return length > 0 && read_all(connection, (char *)&message->header + length,
				      sizeof(message->header) - length);
}

/* -ECONNRESET at the end of the stream. After a refusal it cannot be followed any further. */
static int receive(int connection, struct pci_message *message, struct refusal *why)
{
	const struct vfio_user_header *header = &message->header;
	const size_t max_size = sizeof(*header) + sizeof(message->payload);
	bool lost_descriptors;

	if (!receive_header(connection, message, &lost_descriptors))
		return -ECONNRESET;
	if (header->size < sizeof(*header) || header->size > max_size ||
	    header->flags & VFIO_USER_TYPE_MASK)
		return refuse(why, "bad-vfio-user-message", EPROTO,
			      "a message of %u bytes with flags %#x is not a vfio-user command of "
			      "%zu to %zu bytes; disconnecting",
			      header->size, header->flags, sizeof(*header), max_size);
	if (lost_descriptors)
		return refuse(
			why, "bad-vfio-user-message", EPROTO,
			"a message has more than %d descriptors, or the daemon has no room for "
			"them; disconnecting",
			VFIO_USER_MAX_FDS);
	if (!read_all(connection, &message->payload, header->size - sizeof(*header)))
		return -ECONNRESET;
	return 0;
}

static int answer(int connection, struct pci_message *message, struct pci_device *device,
		  struct pci_host *host)
{
	bool wants_reply = !(message->header.flags & VFIO_USER_NO_REPLY);
	struct refusal why;

	static_assert(offsetof(struct pci_message, payload) == sizeof(message->header), "no gap");
	host->lock(host);
	if (pci_device_command(device, message, &why))
		host->report(host, &why);
	host->unlock(host, message->header.command == VFIO_USER_REGION_WRITE);
	close_descriptors(message);
	if (wants_reply && !write_all(connection, message, message->header.size))
		return -ECONNRESET;
	return 0;
}

void pci_serve(int connection, struct pci_device *device, struct pci_host *host)
{
	struct pci_message message = { 0 };
	struct refusal why;
	int err = 0;

	while (!err) {
		err = receive(connection, &message, &why);
		if (!err)
			err = answer(connection, &message, device, host);
	}
	close_descriptors(&message);
	host->lock(host);
	if (err == -EPROTO)
		host->report(host, &why);
	pci_device_disconnect(device);
	host->unlock(host, false);
	shutdown(connection, SHUT_RDWR);
}
