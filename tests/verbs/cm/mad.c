/* MADs that Linux 6.1 sent for rping over Soft-RoCE, without their trailing zeros. */
#include "verbs/cm/mad.h"

#include <stdio.h>

#include "tests/support/test.h"

#define HEADER(attribute) "0107020300000000000000022dc9789b00" attribute "000000000000"
#define TRANSACTION .transaction = 0x22dc9789b
#define CLIENT_ID 0x9b78c92d
#define SERVER_ID 0x9878c92d

static const struct {
	const char *hex;
	struct mad mad;
} samples[] = {
	{ HEADER("10") "9b78c92d000000000000000001061c06000000fffe000001000000000000000000001e01"
		       "00000001000000a0b2aafba7ffff37f0ffffffff00000000000000000000ffffc0000201"
		       "00000000000000000000ffffc0000202c93b000000400098000000000000000000000000"
		       "00000000000000000000000000000000000000000000000000000000000000000040eb16"
		       "000000000000000000000000c0000201000000000000000000000000c0000202",
	  { .attribute = MAD_REQ,
	    TRANSACTION,
	    .local_id = CLIENT_ID,
	    .service_id = 0x01060000 + 7174,
	    .guid = 0xfffe000001,
	    .qpn = 0x1e,
	    .responder_resources = 1,
	    .initiator_depth = 1,
	    .remote_cm_timeout = 20,
	    .local_cm_timeout = 20,
	    .max_cm_retries = 15,
	    .psn = 0xb2aafb,
	    .retry_count = 7,
	    .rnr_retry_count = 7,
	    .pkey = 0xffff,
	    .mtu = 3,
	    .local_lid = 0xffff,
	    .remote_lid = 0xffff,
	    .local_gid.raw = { [10] = 0xff, 0xff, 192, 0, 2, 1 },
	    .remote_gid.raw = { [10] = 0xff, 0xff, 192, 0, 2, 2 },
	    .flow_label = 0xc93b0,
	    .hop_limit = 64,
	    .ack_timeout = 19,
	    .ip_version = 4,
	    .src_port = 60182,
	    .src_ip.raw = { [12] = 192, 0, 2, 1 },
	    .dst_ip.raw = { [12] = 192, 0, 2, 2 } } },
	{ HEADER("13") "9878c92d9b78c92d00000000000045000000000002b5aa00010178e0000000fffe000002",
	  { .attribute = MAD_REP,
	    TRANSACTION,
	    .local_id = SERVER_ID,
	    .remote_id = CLIENT_ID,
	    .qpn = 0x45,
	    .psn = 0x02b5aa,
	    .responder_resources = 1,
	    .initiator_depth = 1,
	    .ack_delay = 15,
	    .rnr_retry_count = 7,
	    .guid = 0xfffe000002 } },
	{ HEADER("14") "9b78c92d9878c92d",
	  { .attribute = MAD_RTU, TRANSACTION, .local_id = CLIENT_ID, .remote_id = SERVER_ID } },
	{ HEADER("15") "9b78c92d9878c92d000045",
	  { .attribute = MAD_DREQ,
	    TRANSACTION,
	    .local_id = CLIENT_ID,
	    .remote_id = SERVER_ID,
	    .qpn = 0x45 } },
	{ HEADER("16") "9878c92d9b78c92d",
	  { .attribute = MAD_DREP, TRANSACTION, .local_id = SERVER_ID, .remote_id = CLIENT_ID } },
	{ "0107020300000000000000022dc978990012000000000000000000009978c92d00000008",
	  { .attribute = MAD_REJ,
	    .transaction = 0x22dc97899,
	    .remote_id = 0x9978c92d,
	    .reason = REJECT_INVALID_SERVICE_ID } },
};

static void from_hex(const char *hex, uint8_t bytes[MAD_SIZE])
{
	memset(bytes, 0, MAD_SIZE);
	for (size_t i = 0; hex[2 * i]; i++)
		ck_assert_int_eq(sscanf(hex + 2 * i, "%2hhx", &bytes[i]), 1);
}

START_TEST(mads_are_laid_out_as_linux_sends_them)
{
	uint8_t theirs[MAD_SIZE], ours[MAD_SIZE];
	struct mad decoded;

	from_hex(samples[_i].hex, theirs);
	mad_encode(&samples[_i].mad, ours);
	ck_assert_mem_eq(ours, theirs, MAD_SIZE);
	ck_assert(mad_decode(theirs, &decoded));
	ck_assert_mem_eq(&decoded, &samples[_i].mad, sizeof(decoded));
}
END_TEST

/* Another class, another class version, a Get, ClassPortInfo, LAP, and no attribute at all. */
static const char *const foreign[] = {
	"010302030000000000000000000000000010", "010701030000000000000000000000000010",
	"010702010000000000000000000000000010", "010702030000000000000000000000000001",
	"010702030000000000000000000000000019", "01070203000000000000000000000000ffff",
};

START_TEST(other_mads_are_not_decoded)
{
	uint8_t bytes[MAD_SIZE];
	struct mad decoded;

	from_hex(foreign[_i], bytes);
	ck_assert(!mad_decode(bytes, &decoded));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("mad");

	ADD_ROWS(suite, mads_are_laid_out_as_linux_sends_them, samples);
	ADD_ROWS(suite, other_mads_are_not_decoded, foreign);
	return suite;
}
