/*
 * A sequence's context and its objects. Handles, queue numbers and keys are opaque, so the
 * transcript names an object by its slot, as in `qp2`.
 */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "tests/oracle/sequences.h"
#include "tests/oracle/transcript.h"

#define PAGE 4096
#define ARENA_SIZE (256 * PAGE)

enum object_kind {
	PD,
	CQ,
	SRQ,
	QP,
	MR,
	MW,
	AH,
	XRCD,
	OBJECT_KINDS
};

extern struct ibv_context *context;
/* Writable memory. A read-only page follows it, and then one that is not mapped. */
extern char *arena;

void open_context(void);

/* `handle` is where the library keeps the object's. */
void pool_add(enum object_kind kind, void *object, uint32_t *handle);
void pool_remove(enum object_kind kind, const void *object);
bool pool_has(enum object_kind kind);
bool pool_has_room(enum object_kind kind);
uint32_t *xrcd_handle(struct ibv_xrcd *xrcd);
/* Its slot's name, or the number itself if it is no QP's of the pool. */
void qp_number_field(const char *name, uint32_t qpn);

/* Draws an object. As the odd argument, it has a wrong handle until restore_handle(). */
void *object_arg(const char *name, enum object_kind kind);
void restore_handle(void);
uint32_t handle_arg(const char *name, enum object_kind kind);

/* An address in the arena; the odd ones are read-only, not mapped, or the kernel's. */
uint64_t address_arg(const char *name, struct choices offsets);
void address_vector_args(struct ibv_ah_attr *attr);
/* The link-local GID, which follows from the MAC, is shown by name. */
void gid_field(const char *name, const void *gid);
void qp_fields(const struct ibv_qp_attr *attr);
/* Shows ibv_query_qp as a call. */
void query_qp(struct ibv_qp *qp);

/* One object of each kind that others are made from, with no line in the transcript. */
void make_basic_objects(void);
/* With the usual capabilities, and on the first objects of the pool. */
struct ibv_qp *make_qp(enum ibv_qp_type type, struct ibv_srq *srq);
void *pool_first(enum object_kind kind);
/* The attributes that a move from the state before `to` requires. */
int required_attributes(enum ibv_qp_type type, enum ibv_qp_state to);
