#include "hw/model.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "hw/engine/vendors.h"

static const struct model *const vendors[] = { mlx5_models, hns_models };

const struct model *model_at(size_t index)
{
	for (size_t i = 0; i < ARRAY_SIZE(vendors); i++) {
		for (const struct model *model = vendors[i]; model->name; model++) {
			if (!index)
				return model;
			index--;
		}
	}
	return NULL;
}

size_t model_count(void)
{
	size_t count = 0;

	while (model_at(count))
		count++;
	return count;
}

const struct model *model_find(const char *name)
{
	for (size_t i = 0; i < model_count(); i++) {
		const struct model *model = model_at(i);
		bool by_vendor = model->vendor_default && !strcmp(model->vendor, name);

		if (by_vendor || !strcmp(model->name, name))
			return model;
	}
	return NULL;
}

int model_require(const struct model *model, unsigned int features, const char *what,
		  struct refusal *why)
{
	if ((model->features & features) == features)
		return 0;
	return refuse(why, "model-lacks-feature", EOPNOTSUPP, "%s has no %s", model->title, what);
}

int model_check_mr_size(const struct model *model, uint64_t length, struct refusal *why)
{
	if (length <= model->max_mr_size)
		return 0;
	return refuse(why, "max-mr-size", EINVAL,
		      "the region has %" PRIu64 " bytes; %s allows %" PRIu64 " (max_mr_size)",
		      length, model->title, model->max_mr_size);
}
