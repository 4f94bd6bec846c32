/* libFuzzer target: the first line is the text after --nic, and the whole is a like= file. */
#include <stdlib.h>

#include "emu/config/devinfo.h"
#include "emu/config/spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(int err, const struct device_config *config, const struct refusal *why)
{
	if (err && !why->text[0])
		abort();
	for (const struct key *key = config_keys; !err && key->name; key++)
		if (key->flags & KEY_LIMIT &&
		    (key_get(key, config) < key->min || key_get(key, config) > key->max))
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const engines[] = { NULL, "mlx5", "hns", "hip09" };
	char *text = memcpy(xzalloc(size + 1), data, size);
	struct refusal remark = { 0 }, why = { 0 };
	struct device_config config = { 0 };
	struct devinfo devinfo = { 0 };
	int err;

	err = devinfo_parse(text, size % 3 ? NULL : "mlx5_1", engines[size % ARRAY_SIZE(engines)],
			    &devinfo, &config, &remark, &why);
	if (!err)
		devinfo_take_limits(&devinfo, &config, &remark);
	check(err, &config, &why);

	text[strcspn(text, "\n")] = '\0';
	why.text[0] = '\0';
	/* The fuzzer must not open files of its own choosing. */
	if (!strstr(text, "like=")) {
		err = spec_parse(text, &config, &remark, &why) ?: spec_complete(&config, 1, &why);
		check(err, &config, &why);
	}
	free(text);
	return 0;
}
