#include "util/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define BACKLOG_SIZE (256 * KiB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static struct {
	pthread_t writer;
	bool running;
	char buffers[2][BACKLOG_SIZE];
	unsigned int filling;
	size_t length;
	unsigned long dropped;
} backlog;
static char last_alert[512];

static void *write_backlog(void *unused)
{
	pthread_mutex_lock(&lock);
	while (backlog.running || backlog.length) {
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
		fwrite(text, 1, length, stderr);
		if (dropped)
			fprintf(stderr, "rnicemu: the log fell behind and lost %lu lines\n",
				dropped);
		pthread_mutex_lock(&lock);
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

void log_start(void)
{
	pthread_mutex_lock(&lock);
	backlog.running = !pthread_create(&backlog.writer, NULL, write_backlog, NULL);
	pthread_mutex_unlock(&lock);
}

void log_stop(void)
{
	if (!backlog.running)
		return;
	pthread_mutex_lock(&lock);
	backlog.running = false;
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
	char text[sizeof(last_alert)];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	log_line("%s", text);
	pthread_mutex_lock(&lock);
	memcpy(last_alert, text, sizeof(text));
	pthread_mutex_unlock(&lock);
}

const char *log_last_alert(void)
{
	return last_alert[0] ? last_alert : NULL;
}
