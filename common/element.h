/* element.h: one member of one of the table's sets. This is all that a planner can ask for. */
#pragma once
#include "common/wire.h"

#define SIZE_CLASSES 15
#define SLOTS_MAX (1U << (SIZE_CLASSES - 1))

/* Where clients connect. A NodePort's address is all zeros. */
struct frontend {
	struct ip ip;
	uint8_t protocol;
	uint16_t port;
};

struct target {
	struct ip ip;
	uint8_t zero; /* padding, named so that memcmp() compares targets */
	uint16_t port;
};

enum set {
	SET_FRONTENDS,
	SET_NO_ENDPOINTS,
	SET_MASQUERADED,
	SET_NODE_LOCAL,
	SET_FIREWALLED,
	SET_STICKY,
	SET_RETIRED,
	SET_SERVICE_CIDRS,
	SET_POD_CIDRS,
	SET_NODEPORT_CIDRS,
	SET_CLUSTER_IPS,
	SET_HAIRPIN,
	SET_ALLOWED,
	SET_ENDPOINTS,
	SET_SIZE,
	SET_PINNABLE,
	SET_COUNT
};

/* What a set's elements hold. Every field not named is zero, but for the family of frontend.ip. */
enum shape {
	SHAPE_FRONTEND, /* frontend */
	SHAPE_RANGE,	/* frontend.ip, and the prefix length in number */
	SHAPE_ADDRESS,	/* frontend.ip */
	SHAPE_SOURCE,	/* frontend, and a range in target.ip and number */
	SHAPE_SLOT,	/* local, frontend, the slot in number, target */
	SHAPE_SIZE,	/* local, frontend, the size class in number */
	SHAPE_PINNABLE, /* local, frontend, the timeout's seconds in number, target */
};

/* The kernel lists a range as two bounds. A read-back has these in place of a prefix length. */
enum { RANGE_FIRST = 254, RANGE_PAST_LAST = 255 };

struct element {
	struct frontend frontend;
	uint8_t set;
	bool local; /* in the local- twin, which serves outside clients under external policy Local
		     */
	uint16_t zero;
	uint32_t number;
	struct target target;
};

_Static_assert(sizeof(struct element) == 48, "elements are compared and hashed as bytes");

struct element_text {
	char text[160];
};

enum shape element_shape(const struct element *element);
/* The range of a SHAPE_RANGE or SHAPE_SOURCE element. */
struct cidr element_range(const struct element *element);
/* Whether every field is what the element's set allows. Bounds of a read-back are not. */
bool element_is_valid(const struct element *element);

void element_put(struct buffer *out, const struct element *element);
/* Fails the reader unless the element is valid. */
struct element element_get(struct wire_reader *in);
/* The same for a read-back, where a range comes as its bounds. */
struct element element_get_found(struct wire_reader *in);

/* The name of the element's set in the kernel, such as "local-size-8" or "allowed-udp". */
struct element_text element_set_name(const struct element *element);
/* Fills in what a set's name says of its elements. Returns 0 or -EINVAL. */
int element_from_set_name(const char *name, struct element *ret);

/*
 * The set's name and the element's fields, as the audit log holds them:
 *   frontends 10.96.0.1:80/tcp                  endpoints 10.96.0.1:80/tcp #0 10.244.1.2:8080
 *   size-2 0.0.0.0:30080/udp                    pinnable-60 [fd96::1]:80/tcp [fd44::2]:8080
 *   service-cidrs 10.96.0.0/16                  allowed-tcp 203.0.113.1:80/tcp 10.0.0.0/8
 *   cluster-ips 10.96.0.1                       pod-cidrs from 10.244.0.0 (or "until": a bound)
 */
struct element_text element_format(const struct element *element);
/* The reverse. Returns 0 or -EINVAL. */
int element_parse(const char *text, struct element *ret);
struct ip_text frontend_format(const struct frontend *frontend);
struct ip_text target_format(const struct target *target);
/* Parses ADDRESS:PORT[/PROTOCOL], with an IPv6 address in brackets. Returns 0 or -EINVAL. */
int frontend_parse(const char *text, struct frontend *ret);

/* A state's digest is the sum of its elements' digests, modulo 2^64. Slots do not count. */
uint64_t element_digest(const struct element *element);

/*
 * Joins the bounds among a read-back's elements into ranges, in place. Returns 0, or -EINVAL if
 * some do not make a prefix, and were dropped.
 */
int element_join_bounds(struct buffer *elements);
