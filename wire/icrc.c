#include "wire/icrc.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <pthread.h>

/* The ICRC starts with ones where InfiniBand has its local route header. */
#define LRH_SIZE 8
/* FECN, BECN and six reserved bits, which switches may change. */
#define BTH_VARIANT_BYTE 4
/* What comes before the word that holds the PSN. */
#define BTH_START 8

/* CRC-32 polynomials are held reflected: the top bit is the coefficient of x^0. */
#define POLYNOMIAL 0xedb88320U
#define POLYNOMIAL_ONE 0x80000000U

/* From the IPv4 ID to the UDP payload. */
#define ID_TO_BTH (sizeof(struct iphdr) - offsetof(struct iphdr, id) + sizeof(struct udphdr))

/* Entry n is x^(-8n), which takes a CRC register back over n zero bytes. */
static uint32_t rewinds[ID_TO_BTH + MAX_DATAGRAM];
/* What each value of each byte of the IPv4 ID changes in the CRC of a prefix. */
static uint32_t id_effects[2][256];
static pthread_once_t tables_once = PTHREAD_ONCE_INIT;

static void fill_rewinds(void)
{
	uint32_t power = POLYNOMIAL_ONE;

	for (size_t n = 0; n < ARRAY_SIZE(rewinds); n++) {
		rewinds[n] = power;
		for (int bit = 0; bit < 8; bit++)
			power = power & POLYNOMIAL_ONE ? (power ^ POLYNOMIAL) << 1 | 1 : power << 1;
	}
}

static void fill_id_effects(void)
{
	uint8_t from_id[ID_TO_BTH + BTH_START] = { 0 };
	uint32_t of_zeros = crc32_gzip_refl(0, from_id, sizeof(from_id));

	for (int byte = 0; byte < 2; byte++) {
		for (int value = 0; value < 256; value++) {
			from_id[byte] = value;
			id_effects[byte][value] =
				crc32_gzip_refl(0, from_id, sizeof(from_id)) ^ of_zeros;
		}
		from_id[byte] = 0;
	}
}

static void fill_tables(void)
{
	fill_rewinds();
	fill_id_effects();
}

/* The start of what the ICRC covers. In a long message, most differ only in their IPv4 IDs. */
struct prefix {
	struct envelope envelope; /* with an ID of 0 */
	size_t size;		  /* of the whole UDP payload */
	uint8_t bth[BTH_START];
	uint32_t crc;
};

static bool prefix_matches(const struct prefix *prefix, const struct envelope *envelope,
			   const uint8_t *data, size_t size)
{
	return prefix->size == size && !memcmp(prefix->bth, data, BTH_START) &&
	       prefix->envelope.dst_port == envelope->dst_port &&
	       prefix->envelope.may_fragment == envelope->may_fragment &&
	       !memcmp(&prefix->envelope.route, &envelope->route, sizeof(envelope->route));
}

static void prefix_init(struct prefix *prefix, const struct envelope *envelope, const uint8_t *data,
			size_t size)
{
	uint8_t bytes[LRH_SIZE + MAX_ENVELOPE + BTH_START], *bth = bytes + LRH_SIZE;

	prefix->envelope = *envelope;
	prefix->envelope.id = 0;
	prefix->size = size;
	memcpy(prefix->bth, data, BTH_START);

	memset(bytes, 0xff, LRH_SIZE);
	bth += envelope_build_masked(&prefix->envelope, size, bth);
	memcpy(bth, data, BTH_START);
	bth[BTH_VARIANT_BYTE] = 0xff;
	prefix->crc = crc32_gzip_refl(0, bytes, bth + BTH_START - bytes);
}

/* A prefix takes longer to build and sum than 1 KiB of payload, so each thread keeps its last. */
static uint32_t icrc_of(const struct envelope *envelope, const uint8_t *data, size_t size)
{
	static __thread struct prefix last;
	uint32_t crc;

	if (!prefix_matches(&last, envelope, data, size))
		prefix_init(&last, envelope, data, size);
	crc = last.crc;
	if (envelope->id && route_is_ipv4(&envelope->route)) {
		pthread_once(&tables_once, fill_tables);
		crc ^= id_effects[0][envelope->id >> 8] ^ id_effects[1][envelope->id & 0xff];
	}
	return crc32_gzip_refl(crc, data + BTH_START, size - BTH_START - ICRC_SIZE);
}

void icrc_write(const struct envelope *envelope, uint8_t *data, size_t size)
{
	uint32_t icrc = htole32(icrc_of(envelope, data, size));

	memcpy(data + size - ICRC_SIZE, &icrc, ICRC_SIZE);
}

static uint32_t polynomial_multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1) {
		product ^= a & POLYNOMIAL_ONE ? b : 0;
		b = b >> 1 ^ (b & 1 ? POLYNOMIAL : 0);
	}
	return product;
}

/*
 * A CRC is linear, so the difference between two of them, taken back to the word that holds the
 * ID and the flags, is the change to that word which would explain it.
 */
static bool recover_id(struct envelope *envelope, uint32_t difference, size_t size)
{
	uint32_t change;

	pthread_once(&tables_once, fill_tables);
	change = __builtin_bswap32(
		polynomial_multiply(difference, rewinds[ID_TO_BTH + size - ICRC_SIZE]));
	if (change & 0xffff & ~IP_DF)
		return false;
	envelope->id ^= change >> 16;
	envelope->may_fragment ^= !!(change & IP_DF);
	return true;
}

bool icrc_verify(struct envelope *envelope, const uint8_t *data, size_t size)
{
	uint32_t received, difference;

	memcpy(&received, data + size - ICRC_SIZE, ICRC_SIZE);
	difference = icrc_of(envelope, data, size) ^ le32toh(received);
	if (!difference)
		return true;
	return route_is_ipv4(&envelope->route) && !envelope->id_known &&
	       recover_id(envelope, difference, size);
}

void icrc_corrupt(const struct envelope *envelope, uint8_t *data, size_t size, uint32_t bit)
{
	for (;; bit++) {
		struct envelope guess = *envelope;
		uint8_t *byte = data + bit / 8 % size, mask = 1 << bit % 8;

		*byte ^= mask;
		if (!icrc_verify(&guess, data, size))
			return;
		*byte ^= mask;
	}
}
