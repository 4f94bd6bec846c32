#include "verbs/cm/describe.h"

#include <infiniband/sa.h>

#include "verbs/cm/address.h"

#define PATH_SELECTOR_EXACTLY 2

size_t sockaddr_size(sa_family_t family)
{
	switch (family) {
	case AF_INET:
		return sizeof(struct sockaddr_in);
	case AF_INET6:
		return sizeof(struct sockaddr_in6);
	case AF_IB:
		return sizeof(struct sockaddr_ib);
	default:
		return 0;
	}
}

static void describe_path(const struct cm_path *path, struct ib_user_path_rec *record)
{
	record->flow_label = htobe32(path->route.flow_label);
	record->hop_limit = path->route.hop_limit;
	record->traffic_class = path->route.traffic_class;
	record->reversible = 1;
	record->mtu = path->mtu;
	record->packet_life_time = path->packet_life;
	record->mtu_selector = PATH_SELECTOR_EXACTLY;
	record->rate_selector = PATH_SELECTOR_EXACTLY;
	record->packet_life_time_selector = PATH_SELECTOR_EXACTLY;
}

/* Until it is resolved, the destination is whatever the id has, such as the wildcard of IPv4. */
static struct gid destination_gid(const struct cm_id *id)
{
	struct gid gid = id->dst.addr;

	if (id->state >= ID_ADDR_RESOLVED)
		return id->path.dgid;
	if (id->dst.family == AF_INET)
		gid.raw[10] = gid.raw[11] = 0xff;
	return gid;
}

/* A SIDR request brings no path. */
static bool has_path(const struct cm_id *id)
{
	return id->state >= ID_ROUTE_RESOLVED && !(id_is_datagram(id) && id->is_passive);
}

void describe_route(const struct cm_id *id, struct rdma_ucm_query_route_resp *response)
{
	struct ib_user_path_rec *record = &response->ib_route[0];
	struct gid dgid = destination_gid(id);

	*response = (struct rdma_ucm_query_route_resp){};
	endpoint_to_sockaddr(&id->src, &response->src_addr);
	endpoint_to_sockaddr(&id->dst, &response->dst_addr);
	if (id->dev) {
		response->node_guid = htobe64(id->dev->guid);
		response->ibdev_index = id->dev->ibdev_index;
		response->port_num = 1;
		memcpy(record->sgid, &id->path.sgid, sizeof(record->sgid));
		memcpy(record->dgid, &dgid, sizeof(record->dgid));
		record->pkey = htobe16(PKEY_DEFAULT);
	}
	if (has_path(id)) {
		response->num_paths = 1;
		describe_path(&id->path, record);
	}
}

/* Returns the address's size. */
static uint16_t describe_address(const struct cm_id *id, const struct endpoint *endpoint,
				 const struct gid *gid, bool as_gid, void *storage)
{
	struct sockaddr_ib *ib = storage;

	if (!as_gid && endpoint->family != AF_IB) {
		endpoint_to_sockaddr(endpoint, storage);
		return sockaddr_size(endpoint->family);
	}
	*ib = (struct sockaddr_ib){ .family = AF_IB,
				    .service_id =
					    htobe64(service_id(id->port_space, endpoint->port)) };
	if (id->dev)
		ib->addr = *gid;
	return sizeof(*ib);
}

/* The P_Key stays 0: Linux takes it from where IPoIB has it, past the end of a MAC address. */
void describe_addresses(const struct cm_id *id, bool as_gids,
			struct rdma_ucm_query_addr_resp *response)
{
	struct gid dgid = destination_gid(id);

	*response = (struct rdma_ucm_query_addr_resp){};
	response->src_size =
		describe_address(id, &id->src, &id->path.sgid, as_gids, &response->src_addr);
	response->dst_size = describe_address(id, &id->dst, &dgid, as_gids, &response->dst_addr);
	if (id->dev) {
		response->node_guid = htobe64(id->dev->guid);
		response->ibdev_index = id->dev->ibdev_index;
		response->port_num = 1;
	}
}

bool describe_path_data(const struct cm_id *id, struct ib_path_rec_data *data)
{
	const struct cm_path *path = &id->path;
	const uint8_t exactly = PATH_SELECTOR_EXACTLY << 6;
	struct ibv_path_record record = {
		.flowlabel_hoplimit = htobe32(path->route.flow_label << 8 | path->route.hop_limit),
		.tclass = path->route.traffic_class,
		.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE,
		.pkey = htobe16(PKEY_DEFAULT),
		.mtu = exactly | path->mtu,
		.rate = exactly,
		.packetlifetime = exactly | path->packet_life,
	};

	if (!has_path(id))
		return false;
	memcpy(&record.sgid, &path->sgid, sizeof(record.sgid));
	memcpy(&record.dgid, &path->dgid, sizeof(record.dgid));
	*data = (struct ib_path_rec_data){
		.flags = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL,
	};
	memcpy(data->path_rec, &record, sizeof(record));
	return true;
}
