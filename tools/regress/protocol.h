/*
 * What `rnicemu regress` and the suite's program say to each other. They are two programs so that
 * only the second loads the rdma-core under test.
 *
 *	rnicemu-regress list DEVICE SECONDS
 *	rnicemu-regress run DEVICE SECONDS CASE
 *
 * An empty DEVICE means the first. SECONDS is how long a completion may take. Both print lines that
 * start with one of the tags below; any other line is the provider's or the emulator's.
 */
#pragma once

#define SUITE_PROGRAM "rnicemu-regress"
/* The case that only opens the device. A `list` that fails is reported under its name. */
#define OPEN_CASE "open"

/* Tells a case that --strict has found work with no doorbell, so that it need not wait for it. */
#define SIGNAL_NEVER_RUNG SIGUSR1

#define TAG_LIBRARY "library: "	  /* the path of libibverbs or a provider, as loaded */
#define TAG_CASE "case: "	  /* a name, then a space and --nic keys if it needs any */
#define TAG_OBSERVED "observed: " /* something on which devices may rightly differ */
#define TAG_SKIPPED "skipped: "	  /* then it exits with 0; from `list`: there is no such device */
#define TAG_FAILED "failed: "
