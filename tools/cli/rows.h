/* The rows of a listing, as the daemon streams them. */
#pragma once

#include <jansson.h>
#include <stdio.h>

struct rows {
	FILE *stream; /* NULL after the last row */
	char *line;
	size_t size;
};

/* `command` is "qps", "cqs" or "mrs". These die with the reason if they fail. */
struct rows rows_open(const char *command);
/* A new reference, or NULL after the last row, which also frees what `rows` holds. */
json_t *rows_next(struct rows *rows);
/* Prints them all on standard output, just as print_json() would their array. */
void rows_print_json(struct rows *rows);
