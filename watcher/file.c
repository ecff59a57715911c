#include "watcher/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

int file_read(int fd, size_t most, struct buffer *out)
{
	struct stat file;

	if (fstat(fd, &file) < 0)
		return -errno;
	if (!S_ISREG(file.st_mode))
		return -EINVAL;

	size_t expected = (size_t)file.st_size;
	for (size_t done = 0; MAX(done, expected) <= most;) {
		size_t room = done <= expected ? expected - done + 1 : 4096;
		ssize_t size = pread(fd, buffer_reserve(out, room), room, (off_t)done);

		if (size <= 0)
			return size < 0 ? -errno : 0;
		out->size += (size_t)size;
		done += (size_t)size;
	}
	return -EFBIG;
}

int file_open(int folder, const char *path)
{
	int fd = openat(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}
