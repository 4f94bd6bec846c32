#include "tools/cli/table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "util/parse.h"

#define GAP 2

struct table {
	const struct column *columns;
	bool begun;
	size_t widths[];
};

struct cell {
	char number[32];
	const char *text;
};

static void format_cell(struct cell *cell, const struct column *column, const json_t *row)
{
	const json_t *value = json_object_get(row, column->key);
	unsigned long long number = json_integer_value(value);

	cell->text = cell->number;
	if (json_is_string(value))
		cell->text = json_string_value(value);
	else if (json_is_boolean(value))
		cell->text = json_is_true(value) ? "yes" : "no";
	else if (json_is_real(value))
		snprintf(cell->number, sizeof(cell->number), "%.*f", json_real_value(value) < 1e15,
			 json_real_value(value));
	else if (!json_is_integer(value))
		cell->text = "-";
	else if (column->format == CELL_SIZE)
		snprintf(cell->number, sizeof(cell->number), "%s", format_size(number).text);
	else
		snprintf(cell->number, sizeof(cell->number),
			 column->format == CELL_HEX ? "0x%llx" : "%llu", number);
}

void print_text(FILE *out, const char *text, int indent)
{
	for (; *text; text++) {
		if (*text == '\n' && indent)
			fprintf(out, "\n%*s", indent, "");
		else
			putc(iscntrl((unsigned char)*text) ? '?' : *text, out);
	}
}

/* With no `row`, the titles. */
static void print_row(FILE *out, const struct column *columns, const size_t *widths,
		      const json_t *row)
{
	int padding = 0;

	for (size_t i = 0; columns[i].title; i++) {
		struct cell cell = { .text = columns[i].title };

		if (columns[i].format == CELL_NOTE)
			continue;
		if (row)
			format_cell(&cell, &columns[i], row);
		fprintf(out, "%*s", padding, "");
		print_text(out, cell.text, 0);
		padding = widths[i] - strlen(cell.text) + GAP;
	}
	putc('\n', out);
	for (const struct column *column = columns; column->title; column++) {
		const char *note = json_string_value(json_object_get(row, column->key));

		if (column->format != CELL_NOTE || !note)
			continue;
		fprintf(out, "    %s: ", column->title);
		print_text(out, note, 4);
		putc('\n', out);
	}
}

void print_table_part(FILE *out, struct table *table, const json_t *rows)
{
	const struct column *columns = table->columns;
	const json_t *row;
	size_t index;

	for (size_t i = 0; columns[i].title; i++) {
		table->widths[i] = MAX(table->widths[i], strlen(columns[i].title));
		json_array_foreach(rows, index, row) {
			struct cell cell;

			format_cell(&cell, &columns[i], row);
			table->widths[i] = MAX(table->widths[i], strlen(cell.text));
		}
	}
	if (!table->begun)
		print_row(out, columns, table->widths, NULL);
	table->begun = true;
	json_array_foreach(rows, index, row)
		print_row(out, columns, table->widths, row);
}

struct table *table_new(const struct column *columns)
{
	struct table *table;
	size_t count = 0;

	while (columns[count].title)
		count++;
	table = xzalloc(sizeof(*table) + count * sizeof(table->widths[0]));
	table->columns = columns;
	return table;
}

void print_table(FILE *out, const struct column *columns, const json_t *rows)
{
	struct table *table = table_new(columns);

	print_table_part(out, table, rows);
	free(table);
}

void print_sideways(FILE *out, const json_t *objects, const char *title_key, const char *corner)
{
	size_t count = json_array_size(objects), index;
	struct column *columns = xzalloc((count + 2) * sizeof(*columns));
	json_t *rows = json_array(), *object, *value;
	const char *key;

	columns[0] = (struct column){ corner, "", CELL_PLAIN };
	json_array_foreach(objects, index, object) {
		columns[index + 1].title = json_string_value(json_object_get(object, title_key));
		columns[index + 1].key = xasprintf("%zu", index);
	}
	json_object_foreach(json_array_get(objects, 0), key, value) {
		json_t *row;

		if (!strcmp(key, title_key))
			continue;
		row = json_pack("{ss}", "", key);
		json_array_foreach(objects, index, object)
			json_object_set(row, columns[index + 1].key, json_object_get(object, key));
		json_array_append_new(rows, row);
	}
	print_table(out, columns, rows);
	for (size_t i = 1; i <= count; i++)
		free((char *)columns[i].key);
	free(columns);
	json_decref(rows);
}

void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY);
	putchar('\n');
}
