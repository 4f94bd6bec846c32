/* Netlink messages: finding the attributes of a request, and building a reply. */
#pragma once

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "util/base.h"

/* The least that a library reads at once. */
#define DATAGRAM_SIZE 4096

/* Of Linux 6.12, which older headers lack. */
enum {
	NLDEV_CMD_MONITOR = 28,
	NLDEV_ATTR_EVENT_TYPE = 102,
	NLDEV_SYS_ATTR_MONITOR_MODE = 103,
	NLDEV_GROUP_NOTIFY = 4,
	NLDEV_EVENT_REGISTER = 0,
	NLDEV_EVENT_UNREGISTER = 1,
};

/* One message, which is sent as one datagram. */
union message {
	struct nlmsghdr header;
	uint8_t bytes[DATAGRAM_SIZE];
};

/* The caller has checked that the request's length is within what it received. */
const struct nlattr *message_find(const struct nlmsghdr *request, uint16_t type);
/* False if it is absent or too short. */
bool message_get_u32(const struct nlmsghdr *request, uint16_t type, uint32_t *value);
bool message_has_string(const struct nlmsghdr *request, uint16_t type, const char *text);

static inline size_t message_room(const union message *message)
{
	return sizeof(*message) - message->header.nlmsg_len;
}

/* There must be room. */
void put_bytes(union message *message, uint16_t type, const void *data, size_t size);
void put_string(union message *message, uint16_t type, const char *text);
void put_u8(union message *message, uint16_t type, uint8_t value);
void put_u32(union message *message, uint16_t type, uint32_t value);
void put_u64(union message *message, uint16_t type, uint64_t value);
/* What is put between these two is nested in one attribute. */
struct nlattr *nest_begin(union message *message, uint16_t type);
void nest_end(union message *message, struct nlattr *nest);
