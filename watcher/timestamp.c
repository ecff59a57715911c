/* Parsed by hand because timegm() opens the time zone file, and sscanf() takes signs and spaces. */
#include "watcher/timestamp.h"

#include <ctype.h>
#include <string.h>

/* Takes a number of so many digits, then one of the separators if any are given. Else -1. */
static int take_number(const char **text, int digits, int most, const char *separators)
{
	int number = 0;

	for (; digits > 0; digits--) {
		if (!isdigit((unsigned char)**text))
			return -1;
		number = number * 10 + *(*text)++ - '0';
	}
	if (separators && (!**text || !strchr(separators, *(*text)++)))
		return -1;
	return number <= most ? number : -1;
}

static int64_t days_since_1970(int year, int month, int day)
{
	static const int before[] = { 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334 };
	int last = month > 2 ? year : year - 1; /* the last year whose leap day has passed */
	int leap_days = last / 4 - last / 100 + last / 400 - 477;

	return (year - 1970) * 365 + leap_days + before[month - 1] + day - 1;
}

/* Takes the whole rest of the text. Returns whether it is a zone. */
static bool take_zone(const char *text, int *ret_seconds)
{
	char sign = *text++;

	*ret_seconds = 0;
	if (sign == 'Z' || sign == 'z')
		return !*text;
	if (sign != '+' && sign != '-')
		return false;

	int hours = take_number(&text, 2, 23, ":"), minutes = take_number(&text, 2, 59, NULL);
	*ret_seconds = (sign == '-' ? -60 : 60) * (hours * 60 + minutes);
	return hours >= 0 && minutes >= 0 && !*text;
}

int timestamp_parse(const char *text, uint64_t *ret)
{
	int year = take_number(&text, 4, 9999, "-");
	int month = take_number(&text, 2, 12, "-");
	int day = take_number(&text, 2, 31, "Tt ");
	int hour = take_number(&text, 2, 23, ":");
	int minute = take_number(&text, 2, 59, ":");
	int second = take_number(&text, 2, 60, NULL);
	uint64_t fraction = 0, unit = SECOND;
	int zone;

	if (*text == '.')
		while (isdigit((unsigned char)*++text))
			fraction += (uint64_t)(*text - '0') * (unit /= 10);
	if (year < 0 || month < 1 || day < 1 || hour < 0 || minute < 0 || second < 0 ||
	    !take_zone(text, &zone))
		return -EINVAL;

	int64_t seconds = ((days_since_1970(year, month, day) * 24 + hour) * 60 + minute) * 60 +
			  second - zone;
	*ret = seconds < 0 || year > 2500 ? 0 : (uint64_t)seconds * SECOND + fraction;
	return 0;
}
