/* Socket addresses for rdma_cm. Ports count from first_port(). */
#pragma once

#include <netinet/in.h>

/* The own address needs no ARP, and no other gets an answer. */
#define ARP_TIMEOUT_MS 50

enum {
	ANY_PORT = -1,
	SERVER_PORT,
	OTHER_PORT,
	MARKER_PORT,
};

struct sockaddr_in6 own_address(int port);
struct sockaddr_in6 source_arg(int usual_port);
struct sockaddr_in6 destination_arg(void);
struct sockaddr_in6 group_arg(void);
void address_field(const char *name, const void *address);
