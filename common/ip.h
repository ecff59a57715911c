/* ip.h: addresses and ranges. Unused bytes are always zero, so memcmp() compares them. */
#pragma once
#include "common/base.h"

enum family { FAMILY_V4, FAMILY_V6, FAMILY_COUNT };
#define FOR_EACH_FAMILY(name) for (enum family name = 0; (name) < FAMILY_COUNT; (name)++)

struct ip {
	uint8_t family;
	uint8_t bytes[16];
};

/* Host bits are always clear. */
struct cidr {
	struct ip ip;
	uint8_t bits;
};

/* Room for any address, with brackets, port and protocol, or with a prefix length. */
struct ip_text {
	char text[64];
};

const char *family_name(enum family family); /* "IPv4" or "IPv6" */
size_t family_size(enum family family);	     /* 4 or 16 */

/*
 * Parse as Kubernetes does (IN-16): leading zeros are decimal, ::ffff:a.b.c.d is IPv4, and host
 * bits are cleared. No white space is allowed. Return 0 or -EINVAL.
 */
int ip_parse(const char *text, struct ip *ret);
int cidr_parse(const char *text, struct cidr *ret);

/* Use as ip_format(&ip).text, within one expression. */
struct ip_text ip_format(const struct ip *ip);
struct ip_text ip_format_port(const struct ip *ip, uint16_t port);
struct ip_text cidr_format(const struct cidr *cidr);

struct ip ip_from_bytes(enum family family, const void *bytes);
bool ip_equal(const struct ip *a, const struct ip *b);
bool ip_is_zero(const struct ip *ip);
/* Steps to the next address. Returns false, with the address at zero, after the last one. */
bool ip_increment(struct ip *ip);
void ip_decrement(struct ip *ip);

struct cidr cidr_make(const struct ip *ip, unsigned bits);
struct cidr cidr_of_host(const struct ip *ip);
/* Finds the prefix that spans exactly first to last. Returns 0 or -EINVAL. */
int cidr_from_bounds(const struct ip *first, const struct ip *last, struct cidr *ret);
struct ip cidr_last(const struct cidr *cidr);
/* Halves a range of more than one address. */
void cidr_split(const struct cidr *cidr, struct cidr ret[2]);
bool cidr_contains(const struct cidr *cidr, const struct ip *ip);
bool cidr_covers(const struct cidr *outer, const struct cidr *inner);
bool cidr_overlaps(const struct cidr *a, const struct cidr *b);

/* TCP, UDP and SCTP by their IP protocol numbers. */
#define PROTOCOL_COUNT 3
extern const uint8_t protocols[PROTOCOL_COUNT];
const char *protocol_name(uint8_t protocol);	    /* "tcp", or NULL for any other protocol */
int protocol_parse(const char *text, uint8_t *ret); /* in either case; 0 or -EINVAL */
