#include "common/base.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/log.h"

static uint64_t clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

uint64_t clock_monotonic(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

uint64_t clock_wall(void)
{
	return clock_read(CLOCK_REALTIME);
}

int poll_until(struct pollfd *fds, size_t count, uint64_t deadline)
{
	uint64_t now = clock_monotonic(), left = deadline > now ? deadline - now : 0;
	struct timespec timeout = { (time_t)(left / SECOND), (long)(left % SECOND) };

	for (size_t i = 0; i < count; i++)
		fds[i].revents = 0;
	int ready = ppoll(fds, count, deadline == NEVER ? NULL : &timeout, NULL);
	if (ready < 0 && errno != EINTR)
		log_fatal(-errno, "cannot wait for input");
	return MAX(ready, 0);
}

void *must_exist(void *allocated)
{
	if (!allocated)
		log_fatal(0, "out of memory");
	return allocated;
}

void *xcalloc(size_t count, size_t size)
{
	return must_exist(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return must_exist(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

void *xmemdup(const void *data, size_t size)
{
	void *copy = must_exist(malloc(MAX(size, 1)));

	return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
	return xmemdup(text, strlen(text) + 1);
}

void freep(void *pointer)
{
	free(*(void **)pointer);
}

void closep(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	if (count > 1)
		qsort(items, count, size, compare);
}

bool text_copy(char *to, size_t size, const char *text)
{
	size_t length = strnlen(text, size - 1);

	memcpy(to, text, length);
	to[length] = '\0';
	return text[length] == '\0';
}

bool text_equal(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

int text_to_number(const char *text, uint64_t most, uint64_t *ret)
{
	uint64_t number = 0;

	do {
		unsigned digit = (unsigned)(*text - '0');
		if (digit > 9 || digit > most || number > (most - digit) / 10)
			return -EINVAL;
		number = number * 10 + digit;
	} while (*++text);
	*ret = number;
	return 0;
}

const char *error_text(int error)
{
	const char *text = strerrordesc_np(abs(error));

	return text ? text : "Unknown error";
}
