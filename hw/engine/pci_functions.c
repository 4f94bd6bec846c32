/* The vendors whose firmware is modelled. */
#include <string.h>

#include "hw/model.h"
#include "hw/pci_function.h"

static const struct firmware {
	const char *vendor;
	pci_function_new *new_function;
} firmwares[] = {
	{ 0 },
};

pci_function_new *pci_function_find(const struct model *model)
{
	for (const struct firmware *firmware = firmwares; firmware->vendor; firmware++)
		if (!strcmp(firmware->vendor, model->vendor))
			return firmware->new_function;
	return NULL;
}
