/* The vendors whose firmware is modelled. */
#include <string.h>

#include "hw/mlx5/fw/pci/function.h"
#include "hw/model.h"
#include "hw/pci_function.h"

static const struct vendor_firmware {
	const char *vendor;
	pci_function_new *new_function;
} firmwares[] = {
	{ "mlx5", mlx5_pci_function_new },
	{ 0 },
};

pci_function_new *pci_function_find(const struct model *model)
{
	for (const struct vendor_firmware *firmware = firmwares; firmware->vendor; firmware++)
		if (!strcmp(firmware->vendor, model->vendor))
			return firmware->new_function;
	return NULL;
}
