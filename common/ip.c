#include "common/ip.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const uint8_t mapped_prefix[12] = { [10] = 0xff, [11] = 0xff };

const char *family_name(enum family family)
{
	return family == FAMILY_V4 ? "IPv4" : "IPv6";
}

size_t family_size(enum family family)
{
	return family == FAMILY_V4 ? 4 : 16;
}

struct ip ip_from_bytes(enum family family, const void *bytes)
{
	struct ip ip = { .family = (uint8_t)family };

	memcpy(ip.bytes, bytes, family_size(family));
	return ip;
}

static bool parse_dotted(const char *text, uint8_t bytes[4])
{
	for (int i = 0; i < 4; i++) {
		const char *start = text;
		unsigned value = 0;

		while (*text >= '0' && *text <= '9' && value <= 255)
			value = value * 10 + (unsigned)(*text++ - '0');
		if (text == start || value > 255 || *text++ != (i < 3 ? '.' : '\0'))
			return false;
		bytes[i] = (uint8_t)value;
	}
	return true;
}

int ip_parse(const char *text, struct ip *ret)
{
	const char *colon = strrchr(text, ':');
	char strict[64];
	uint8_t bytes[16];

	if (!colon) {
		if (!parse_dotted(text, bytes))
			return -EINVAL;
		*ret = ip_from_bytes(FAMILY_V4, bytes);
		return 0;
	}
	if (colon - text < INET6_ADDRSTRLEN && parse_dotted(colon + 1, bytes)) {
		snprintf(strict, sizeof(strict), "%.*s:%u.%u.%u.%u", (int)(colon - text), text,
			 bytes[0], bytes[1], bytes[2], bytes[3]);
		text = strict;
	}
	if (inet_pton(AF_INET6, text, bytes) != 1)
		return -EINVAL;
	if (memcmp(bytes, mapped_prefix, sizeof(mapped_prefix)) == 0)
		*ret = ip_from_bytes(FAMILY_V4, bytes + sizeof(mapped_prefix));
	else
		*ret = ip_from_bytes(FAMILY_V6, bytes);
	return 0;
}

int cidr_parse(const char *text, struct cidr *ret)
{
	char address[64];
	struct ip ip;
	uint64_t bits;

	char *slash = text_copy(address, sizeof(address), text) ? strchr(address, '/') : NULL;
	if (!slash)
		return -EINVAL;
	*slash = '\0';

	bool written_as_v6 = strchr(address, ':');
	if (ip_parse(address, &ip) < 0 ||
	    text_to_number(slash + 1, written_as_v6 ? 128 : 32, &bits) < 0)
		return -EINVAL;
	if (written_as_v6 && ip.family == FAMILY_V4) {
		if (bits < 96)
			return -EINVAL;
		bits -= 96;
	}
	*ret = cidr_make(&ip, (unsigned)bits);
	return 0;
}

struct ip_text ip_format(const struct ip *ip)
{
	struct ip_text out = { "" };

	inet_ntop(ip->family == FAMILY_V4 ? AF_INET : AF_INET6, ip->bytes, out.text,
		  sizeof(out.text));
	return out;
}

struct ip_text ip_format_port(const struct ip *ip, uint16_t port)
{
	struct ip_text out;

	snprintf(out.text, sizeof(out.text), ip->family == FAMILY_V4 ? "%.45s:%u" : "[%.45s]:%u",
		 ip_format(ip).text, port);
	return out;
}

struct ip_text cidr_format(const struct cidr *cidr)
{
	struct ip_text out;

	snprintf(out.text, sizeof(out.text), "%.45s/%u", ip_format(&cidr->ip).text, cidr->bits);
	return out;
}

bool ip_equal(const struct ip *a, const struct ip *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

bool ip_is_zero(const struct ip *ip)
{
	return ip_equal(ip, &(struct ip){ .family = ip->family });
}

bool ip_increment(struct ip *ip)
{
	for (size_t i = family_size(ip->family); i-- > 0;)
		if (++ip->bytes[i])
			return true;
	return false;
}

void ip_decrement(struct ip *ip)
{
	for (size_t i = family_size(ip->family); i-- > 0;)
		if (ip->bytes[i]--)
			return;
}

static uint8_t host_mask(unsigned bits, size_t byte)
{
	if (bits >= 8 * byte + 8)
		return 0;
	return bits <= 8 * byte ? 0xff : (uint8_t)(0xff >> (bits - 8 * byte));
}

struct cidr cidr_make(const struct ip *ip, unsigned bits)
{
	struct cidr cidr = { *ip, (uint8_t)bits };

	for (size_t i = 0; i < family_size(ip->family); i++)
		cidr.ip.bytes[i] &= (uint8_t)~host_mask(bits, i);
	return cidr;
}

struct cidr cidr_of_host(const struct ip *ip)
{
	return (struct cidr){ *ip, (uint8_t)(8 * family_size(ip->family)) };
}

struct ip cidr_last(const struct cidr *cidr)
{
	struct ip last = cidr->ip;

	for (size_t i = 0; i < family_size(last.family); i++)
		last.bytes[i] |= host_mask(cidr->bits, i);
	return last;
}

void cidr_split(const struct cidr *cidr, struct cidr ret[2])
{
	struct ip last = cidr_last(cidr);

	ret[0] = cidr_make(&cidr->ip, cidr->bits + 1U);
	ret[1] = cidr_make(&last, cidr->bits + 1U);
}

int cidr_from_bounds(const struct ip *first, const struct ip *last, struct cidr *ret)
{
	for (unsigned bits = 0; bits <= 8 * family_size(first->family); bits++) {
		struct cidr cidr = cidr_make(first, bits);
		struct ip end = cidr_last(&cidr);

		if (ip_equal(&cidr.ip, first) && ip_equal(&end, last)) {
			*ret = cidr;
			return 0;
		}
	}
	return -EINVAL;
}

bool cidr_contains(const struct cidr *cidr, const struct ip *ip)
{
	if (cidr->ip.family != ip->family)
		return false;
	for (size_t i = 0; 8 * i < cidr->bits; i++)
		if ((cidr->ip.bytes[i] ^ ip->bytes[i]) & ~host_mask(cidr->bits, i))
			return false;
	return true;
}

bool cidr_covers(const struct cidr *outer, const struct cidr *inner)
{
	return outer->bits <= inner->bits && cidr_contains(outer, &inner->ip);
}

bool cidr_overlaps(const struct cidr *a, const struct cidr *b)
{
	return cidr_covers(a, b) || cidr_covers(b, a);
}

const uint8_t protocols[PROTOCOL_COUNT] = { IPPROTO_TCP, IPPROTO_UDP, IPPROTO_SCTP };
static const char *const protocol_names[PROTOCOL_COUNT] = { "tcp", "udp", "sctp" };

const char *protocol_name(uint8_t protocol)
{
	for (size_t i = 0; i < PROTOCOL_COUNT; i++)
		if (protocols[i] == protocol)
			return protocol_names[i];
	return NULL;
}

int protocol_parse(const char *text, uint8_t *ret)
{
	for (size_t i = 0; i < PROTOCOL_COUNT; i++)
		if (strcasecmp(protocol_names[i], text) == 0) {
			*ret = protocols[i];
			return 0;
		}
	return -EINVAL;
}
