#include "emu/config/drivers.h"

const struct driver_limits driver_limits[] = {
	{ "bnxt_re", 512, .max_sge_rd = 6 },
	{ "cxgb3", 10, .max_sge_rd = 1 },
	{ "cxgb4", 128, .max_sge_rd = 1 },
	{ "cxgb4-nodsgl", 32, .max_sge_rd = 1 },
	{ "hfi1", UINT32_MAX, .max_sge_rd = 96, .max_map_per_fmr = 32767 },
	{ "hns", 512, .max_sge_rd = 64 },
	{ "i40iw", 512, .max_sge_rd = 1, .max_map_per_fmr = 1 },
	{ "irdma", 262144, .max_sge_rd = 13 },
	{ "mlx4", 511, .max_sge_rd = 30 },
	{ "mlx5", 65536, .max_sge_rd = 30, .gaps = true, .assumed = true },
	{ "mthca", 512, .max_sge_rd = 30, .max_map_per_fmr = 255, .assumed = true },
	{ "mthca-tavor", INT32_MAX, .max_sge_rd = 30, .max_map_per_fmr = 32767, .assumed = true },
	{ "ocrdma", 256, .max_sge_rd = 4, .assumed = true },
	{ "qedr", 131072 / 8, .max_sge_rd = 4, .assumed = true },
	{ "qib", UINT32_MAX, .max_sge_rd = 96, .assumed = true },
	{ "rxe", 512, .max_sge_rd = 32 },
	{ "siw", 256, .max_sge_rd = 1 },
	{ "usnic", 0, .max_sge_rd = 0 },
	{ 0 },
};
