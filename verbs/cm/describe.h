/* An id's addresses and path, in the forms in which rdma_cm reports them. */
#pragma once

#include "verbs/cm/id.h"

/* As in <rdma/ib.h> of the kernel, whose copy in librdmacm needs the library's other headers. */
struct sockaddr_ib {
	sa_family_t family;
	uint16_t pkey;
	uint32_t flowinfo;
	struct gid addr;
	uint64_t service_id, service_mask, scope_id;
};

/* 0 for a family that rdma_cm does not know. */
size_t sockaddr_size(sa_family_t family);

void describe_route(const struct cm_id *id, struct rdma_ucm_query_route_resp *response);
/* With `as_gids`, both addresses are of the family AF_IB. */
void describe_addresses(const struct cm_id *id, bool as_gids,
			struct rdma_ucm_query_addr_resp *response);
/* False, and `data` is untouched, until the route is resolved. */
bool describe_path_data(const struct cm_id *id, struct ib_path_rec_data *data);
