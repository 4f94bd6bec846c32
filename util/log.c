#include "util/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "util/text.h"
#include "util/writer.h"

#define BACKLOG_SIZE (256 * KiB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static struct {
	pthread_t writer;
	bool running;
	_Atomic bool closing;
	char buffers[2][BACKLOG_SIZE];
	unsigned int filling;
	size_t length;
	unsigned long dropped;
} backlog;
static struct log_alerts alerts;

/* With the lock held. */
static PRINTF(1, 2) void keep_alert(const char *format, ...)
{
	va_list args;

	text_append(alerts.text, sizeof(alerts.text), "%s", alerts.text[0] ? ". Also, " : "");
	va_start(args, format);
	text_vappend(alerts.text, sizeof(alerts.text), format, args);
	va_end(args);
}

static int write_lines(const char *text, size_t length, unsigned long dropped)
{
	int err = write_all(STDERR_FILENO, text, length, &backlog.closing);
	char line[80];

	if (err || !dropped)
		return err;
	snprintf(line, sizeof(line), "rnicemu: the log fell behind and lost %lu lines\n", dropped);
	return write_all(STDERR_FILENO, line, strlen(line), &backlog.closing);
}

static void *write_backlog(void *unused)
{
	bool failed = false;
	int err = 0;

	pthread_mutex_lock(&lock);
	/* A full disk may get room again, so only a stalled reader ends the attempts. */
	while ((backlog.running || backlog.length) && err != -ETIMEDOUT) {
		const char *text = backlog.buffers[backlog.filling];
		size_t length = backlog.length;
		unsigned long dropped = backlog.dropped;

		if (!length) {
			pthread_cond_wait(&filled, &lock);
			continue;
		}
		backlog.filling ^= 1;
		backlog.length = 0;
		backlog.dropped = 0;
		pthread_mutex_unlock(&lock);
		err = write_lines(text, length, dropped);
		pthread_mutex_lock(&lock);
		if (err && !failed)
			keep_alert("cannot write the log: %s; lines are lost",
				   write_error_text(-err));
		failed = failed || err;
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

void log_start(void)
{
	pthread_mutex_lock(&lock);
	backlog.closing = false;
	backlog.running = !pthread_create(&backlog.writer, NULL, write_backlog, NULL);
	pthread_mutex_unlock(&lock);
}

void log_stop(void)
{
	if (!backlog.running)
		return;
	pthread_mutex_lock(&lock);
	backlog.running = false;
	backlog.closing = true;
	pthread_cond_signal(&filled);
	pthread_mutex_unlock(&lock);
	pthread_join(backlog.writer, NULL);
}

void log_line(const char *format, ...)
{
	char text[4096];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	pthread_mutex_lock(&lock);
	if (!backlog.running) {
		fprintf(stderr, "rnicemu: %s\n", text);
	} else if (backlog.length + sizeof("rnicemu: \n") + strlen(text) > BACKLOG_SIZE) {
		backlog.dropped++;
	} else {
		backlog.length += snprintf(backlog.buffers[backlog.filling] + backlog.length,
					   BACKLOG_SIZE - backlog.length, "rnicemu: %s\n", text);
		pthread_cond_signal(&filled);
	}
	pthread_mutex_unlock(&lock);
}

void log_alert(const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	log_line("%s", text);
	pthread_mutex_lock(&lock);
	keep_alert("%s", text);
	pthread_mutex_unlock(&lock);
}

struct log_alerts log_alerts(void)
{
	struct log_alerts copy;

	pthread_mutex_lock(&lock);
	copy = alerts;
	pthread_mutex_unlock(&lock);
	return copy;
}
