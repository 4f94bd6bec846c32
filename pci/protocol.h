/*
 * The messages of vfio-user, in this machine's byte order. Where a payload is a struct of
 * <linux/vfio.h>, that is used.
 */
#pragma once

#include <assert.h>
#include <linux/vfio.h>
#include <stdint.h>

enum vfio_user_command {
	VFIO_USER_VERSION = 1,
	VFIO_USER_DMA_MAP = 2,
	VFIO_USER_DMA_UNMAP = 3,
	VFIO_USER_DEVICE_GET_INFO = 4,
	VFIO_USER_DEVICE_GET_REGION_INFO = 5,
	VFIO_USER_DEVICE_GET_IRQ_INFO = 7,
	VFIO_USER_DEVICE_SET_IRQS = 8,
	VFIO_USER_REGION_READ = 9,
	VFIO_USER_REGION_WRITE = 10,
	VFIO_USER_DEVICE_RESET = 13,
};

enum vfio_user_flag {
	VFIO_USER_TYPE_MASK = 0xf, /* 0 in a command */
	VFIO_USER_TYPE_REPLY = 1,
	VFIO_USER_NO_REPLY = 1 << 4,
	VFIO_USER_ERROR = 1 << 5,
};

/* The limits that this server announces. */
#define VFIO_USER_MAX_DATA 4096
#define VFIO_USER_MAX_FDS 16

struct vfio_user_header {
	uint16_t id, command;
	uint32_t size; /* with this header */
	uint32_t flags, error;
};
static_assert(sizeof(struct vfio_user_header) == 16, "vfio-user header");

struct vfio_user_version {
	uint16_t major, minor;
	char capabilities[VFIO_USER_MAX_DATA]; /* JSON, as long as its string */
};

struct vfio_user_dma_map {
	uint32_t argsz, flags;
	uint64_t file_offset, address, size;
};
static_assert(sizeof(struct vfio_user_dma_map) == 32, "DMA_MAP");

struct vfio_user_dma_unmap {
	uint32_t argsz, flags;
	uint64_t address, size;
};
static_assert(sizeof(struct vfio_user_dma_unmap) == 24, "DMA_UNMAP");

struct vfio_user_device_info {
	uint32_t argsz, flags, regions, irqs;
};
static_assert(sizeof(struct vfio_user_device_info) == 16, "DEVICE_GET_INFO");

struct vfio_user_set_irqs {
	uint32_t argsz, flags, index, start, count;
};
static_assert(sizeof(struct vfio_user_set_irqs) == 20, "DEVICE_SET_IRQS");

struct vfio_user_access {
	uint64_t offset;
	uint32_t region, count;
	uint8_t data[VFIO_USER_MAX_DATA]; /* `count` bytes, in a write and in the reply to a read */
};
static_assert(sizeof(struct vfio_user_access) == 16 + VFIO_USER_MAX_DATA, "REGION_READ");

union vfio_user_payload {
	struct vfio_user_version version;
	struct vfio_user_dma_map map;
	struct vfio_user_dma_unmap unmap;
	struct vfio_user_device_info device;
	struct vfio_region_info region;
	struct vfio_irq_info irq;
	struct vfio_user_set_irqs set_irqs;
	struct vfio_user_access access;
};
