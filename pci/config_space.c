#include "pci/config_space.h"

#include <string.h>

/* Where the capabilities are. */
#define EXPRESS 0x60
#define MSIX 0x9c

#define EXPRESS_VERSION 2
#define MAX_PAYLOAD_512 2
#define LINK_X16 (16 << PCI_EXP_LNKSTA_NLW_SHIFT)

static void define(struct config_space *config, size_t offset, size_t size, uint64_t value,
		   uint64_t writable)
{
	for (size_t i = 0; i < size; i++) {
		config->bytes[offset + i] = value >> 8 * i;
		config->writable[offset + i] = writable >> 8 * i;
	}
}

static void define_header(struct config_space *config, const struct pci_identity *identity)
{
	define(config, PCI_VENDOR_ID, 2, identity->vendor, 0);
	define(config, PCI_DEVICE_ID, 2, identity->device, 0);
	define(config, PCI_COMMAND, 2, 0,
	       PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_PARITY | PCI_COMMAND_SERR |
		       PCI_COMMAND_INTX_DISABLE);
	define(config, PCI_STATUS, 2, PCI_STATUS_CAP_LIST, 0);
	define(config, PCI_REVISION_ID, 1, identity->revision, 0);
	define(config, PCI_CLASS_PROG, 3, identity->class_code, 0);
	define(config, PCI_CACHE_LINE_SIZE, 1, 0, UINT8_MAX);
	define(config, PCI_SUBSYSTEM_VENDOR_ID, 2, identity->subsystem_vendor, 0);
	define(config, PCI_SUBSYSTEM_ID, 2, identity->subsystem, 0);
	define(config, PCI_CAPABILITY_LIST, 1, EXPRESS, 0);
	define(config, PCI_INTERRUPT_LINE, 1, 0, UINT8_MAX);
}

static void define_express(struct config_space *config)
{
	define(config, EXPRESS + PCI_CAP_LIST_ID, 1, PCI_CAP_ID_EXP, 0);
	define(config, EXPRESS + PCI_CAP_LIST_NEXT, 1, MSIX, 0);
	define(config, EXPRESS + PCI_EXP_FLAGS, 2, EXPRESS_VERSION, 0);
	define(config, EXPRESS + PCI_EXP_DEVCAP, 4,
	       MAX_PAYLOAD_512 | PCI_EXP_DEVCAP_RBER | PCI_EXP_DEVCAP_FLR, 0);
	define(config, EXPRESS + PCI_EXP_DEVCTL, 2,
	       PCI_EXP_DEVCTL_RELAX_EN | PCI_EXP_DEVCTL_NOSNOOP_EN | PCI_EXP_DEVCTL_READRQ_512B,
	       ~PCI_EXP_DEVCTL_BCR_FLR);
	define(config, EXPRESS + PCI_EXP_LNKCAP, 4, PCI_EXP_LNKCAP_SLS_8_0GB | LINK_X16, 0);
	define(config, EXPRESS + PCI_EXP_LNKSTA, 2, PCI_EXP_LNKSTA_CLS_8_0GB | LINK_X16, 0);
}

static void define_msix(struct config_space *config, const struct pci_msix *msix)
{
	unsigned int bar_register = 2 * msix->bar;

	define(config, MSIX + PCI_CAP_LIST_ID, 1, PCI_CAP_ID_MSIX, 0);
	define(config, MSIX + PCI_MSIX_FLAGS, 2, msix->vectors - 1,
	       PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL);
	define(config, MSIX + PCI_MSIX_TABLE, 4, msix->table | bar_register, 0);
	define(config, MSIX + PCI_MSIX_PBA, 4, msix->pending | bar_register, 0);
}

static void define_vendor_capability(struct config_space *config, uint8_t size)
{
	define(config, MSIX + PCI_CAP_LIST_NEXT, 1, CONFIG_VENDOR_CAPABILITY, 0);
	define(config, CONFIG_VENDOR_CAPABILITY + PCI_CAP_LIST_ID, 1, PCI_CAP_ID_VNDR, 0);
	define(config, CONFIG_VENDOR_CAPABILITY + PCI_CAP_FLAGS, 1, size, 0);
}

void config_reset(struct config_space *config, const struct pci_function *function)
{
	memset(config, 0, sizeof(*config));
	define_header(config, &function->identity);
	for (size_t bar = 0; bar < PCI_FUNCTION_BARS; bar++)
		if (function->bar_size[bar])
			define(config, PCI_BASE_ADDRESS_0 + 8 * bar, 8,
			       PCI_BASE_ADDRESS_MEM_TYPE_64 | PCI_BASE_ADDRESS_MEM_PREFETCH,
			       ~(function->bar_size[bar] - 1));
	define_express(config);
	define_msix(config, &function->msix);
	if (function->capability_size)
		define_vendor_capability(config, function->capability_size);
}

bool config_write(struct config_space *config, size_t offset, const uint8_t *data, size_t size)
{
	const size_t reset_byte = EXPRESS + PCI_EXP_DEVCTL + 1;
	bool reset = false;

	for (size_t i = 0; i < size; i++) {
		size_t at = offset + i;
		uint8_t writable = config->writable[at];

		config->bytes[at] = (config->bytes[at] & ~writable) | (data[i] & writable);
		if (at == reset_byte && data[i] << 8 & PCI_EXP_DEVCTL_BCR_FLR)
			reset = true;
	}
	return reset;
}

bool config_bus_master(const struct config_space *config)
{
	return config->bytes[PCI_COMMAND] & PCI_COMMAND_MASTER;
}
