/*
 * Tests that use the emulator as an application does. The program runs under the preload of this
 * build, and with the rdma-core in RNICEMU_TEST_LIB_DIR if that is set. Each test starts with
 * emu_start(), and then uses the rig or plain verbs:
 *
 *	emu_start("--nic mlx5,max_sge_rd=4 --nic hns");
 *	struct rig_dev *dev = rig_open("mlx5_0");
 *	...
 *	emu_expect_line("READ with 5 SGEs*max_sge_rd 4");
 *
 * A failed test's standard error and daemon log are printed after the last test.
 */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "tests/support/test.h"
#include "tools/regress/rig.h"

/*
 * Starts `rnicemu daemon OPTIONS` (read by sh) for this test alone. It is stopped when the test
 * ends, and unless it then exits with 0, as it does not after a sanitizer's report, the test fails.
 */
void emu_start(const char *options, ...) PRINTF(1, 2);
pid_t emu_pid(void);
/* Sends the daemon that signal, waits for its end and returns its wait status. */
int emu_kill(int signal);
/* A folder for this test's files, which is removed afterwards. */
const char *emu_dir(void);

/* All that this test has written to standard error since emu_start(), and the daemon's log. */
char *emu_stderr(void);
char *emu_log(void);
/* How many lines of `text` contain `pattern`, in which * and ? are wildcards. */
int emu_count_lines(const char *text, const char *pattern);
/* These wait for such a line, on standard error or in the log, and fail if none comes. */
void emu_expect_line(const char *pattern, ...) PRINTF(1, 2);
void emu_expect_log(const char *pattern, ...) PRINTF(1, 2);
/* Fails if anything has been written to standard error. */
void emu_expect_silence(void);

/*
 * Runs a command through sh, with this build's rnicemu first on PATH and this test's daemon and
 * preload in its environment. Returns its standard output. With a NULL `status` it must exit with
 * 0; otherwise its exit status is stored there.
 */
char *emu_shell(int *status, const char *command, ...) PRINTF(2, 3);
/* The output of `rnicemu ARGUMENTS`, which must succeed: emu_json("show qps --json"). */
char *emu_command(const char *arguments, ...) PRINTF(1, 2);
json_t *emu_json(const char *arguments, ...) PRINTF(1, 2);

/*
 * libmlx5 never unmaps a UAR that a live QP has to itself, which keeps the context open after
 * ibv_close_device(), on Linux too. In contexts that are opened after this call, QPs share one.
 */
void emu_share_uars(void);

/* For main(), before and after the tests. */
void emu_setup(void);
void emu_cleanup(void);
