#include "applier/setup.h"

#include <arpa/inet.h>
#include <getopt.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/log.h"
#include "common/notify.h"
#include "common/worker.h"

#define BATCH_MAX (256 * 1024 * 1024)
#define EVENTS_QUEUE (8 * 1024 * 1024)
#define LOCK_GROUP 64711

struct arguments setup_arguments(struct applier *applier, int argc, char **argv)
{
	static const char *const levels[] = { "summary", "changes", "full" };
	static const struct option options[] = {
		{ "audit", required_argument, NULL, 'a' },
		{ "audit-strict", no_argument, NULL, 's' },
		{ "allowed-cidrs", required_argument, NULL, 'c' },
		{ "protected-ports", required_argument, NULL, 'p' },
		{ "listen", required_argument, NULL, 'l' },
		{ "peer", required_argument, NULL, 'u' },
		{ "cleanup", no_argument, NULL, 'x' },
		{ 0 },
	};
	CLEANUP(buffer_done) struct buffer why = { 0 };
	struct audit *audit = &applier->audit;
	struct arguments arguments = { 0 };
	const char *level = "changes", *cidrs = "", *ports = "";

	for (int option;
	     (option = getopt_long(argc, argv, "", options, NULL)) != -1 || optind < argc;) {
		if (option == '?' || option == -1)
			log_fatal(0, "wrong arguments; see sluice-applier(8)");
		if ((option == 'c' && limits_add_cidrs(&applier->limits, optarg, &why) < 0) ||
		    (option == 'p' && limits_add_ports(&applier->limits, optarg, &why) < 0))
			log_fatal(0, "%s: %s",
				  option == 'c' ? "--allowed-cidrs" : "--protected-ports",
				  buffer_text(&why));
		level = option == 'a' && *optarg ? optarg : level;
		cidrs = option == 'c' ? optarg : cidrs;
		ports = option == 'p' ? optarg : ports;
		arguments.listen = option == 'l' ? optarg : arguments.listen;
		arguments.peer = option == 'u' ? optarg : arguments.peer;
		arguments.cleanup |= option == 'x';
		audit->strict |= option == 's';
	}
	while (!text_equal(level, levels[audit->level]))
		if (++audit->level == AUDIT_LEVELS)
			log_fatal(0, "--audit: \"%s\" is not summary, changes or full", level);

	log_stop_blocking(STDOUT_FILENO);
	buffer_put_json(&why, cidrs);
	buffer_puts(&why, ",\"protected_ports\":");
	buffer_put_json(&why, ports);
	if (!arguments.cleanup)
		audit_record(
			audit, "start",
			",\"version\":\"%s\",\"audit\":\"%s\",\"strict\":%s,\"allowed_cidrs\":%s",
			SLUICE_VERSION, level, audit->strict ? "true" : "false", buffer_text(&why));
	return arguments;
}

static int open_netlink(void)
{
	int fd = netlink_open();

	if (fd < 0)
		log_fatal(fd, "cannot reach netfilter; try 'modprobe nf_tables'");
	return fd;
}

/* Outside the first user namespace, a buffer cannot be forced past the host's limit. */
static size_t grow_buffer(int fd, int forced, int option, int size)
{
	socklen_t length = sizeof(size);

	if (setsockopt(fd, SOL_SOCKET, forced, &size, length) < 0)
		setsockopt(fd, SOL_SOCKET, option, &size, length);
	getsockopt(fd, SOL_SOCKET, option, &size, &length);
	return (size_t)size;
}

/*
 * The lock is an NFLOG group that nothing logs to. It belongs to the network namespace, takes
 * CAP_NET_ADMIN to hold, ends with its process and leaves no trace in the ruleset.
 */
static void take_lock(int fd)
{
	for (int tries = 40;; tries--) {
		struct buffer request = { 0 };
		struct nlmsghdr *message = netlink_begin(
			&request, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, AF_UNSPEC, 0);

		((struct nfgenmsg *)mnl_nlmsg_get_payload(message))->res_id = htons(LOCK_GROUP);
		mnl_attr_put_u8(message, NFULA_CFG_CMD, NFULNL_CFG_CMD_BIND);
		netlink_end(&request, message);

		int r = netlink_exchange(fd, &request, NULL, NULL);
		if (r != -EPERM && r != -EBUSY) {
			if (r < 0)
				log_warning(r, "cannot rule out a second Sluice; try 'modprobe "
					       "nfnetlink_log'");
			return;
		}
		if (tries == 0)
			log_fatal(0,
				  "another Sluice is already running on this node; stop it first");
		usleep(50000); /* A predecessor may be on its way out. */
	}
}

void setup_kernel(struct applier *applier)
{
	const char *cap = getenv("SLUICE_SEND_BUFFER");
	struct sockaddr_nl own = { 0 };
	struct buffer request = { 0 };
	socklen_t length = sizeof(own);
	uint64_t wanted = BATCH_MAX / 2; /* The kernel doubles it. */

	applier->netlink = open_netlink();
	applier->events = open_netlink();
	applier->readback.netlink = open_netlink();
	applier->sweep.netlink = open_netlink();
	netlink_put_named(&request, NFT_MSG_GETGEN, NFPROTO_UNSPEC, 0, NULL, NULL);

	int r = netlink_exchange(applier->netlink, &request, NULL, NULL);
	if (r < 0)
		log_fatal(
			r,
			"cannot use nftables, which takes CAP_NET_ADMIN and the module nf_tables");
	take_lock(applier->netlink);
	getsockname(applier->netlink, (struct sockaddr *)&own, &length);
	applier->port = own.nl_pid;
	if (cap && text_to_number(cap, wanted, &wanted) < 0)
		log_fatal(0, "SLUICE_SEND_BUFFER: \"%s\" is not a number of bytes", cap);
	applier->batch_most =
		grow_buffer(applier->netlink, SO_SNDBUFFORCE, SO_SNDBUF, (int)wanted) - 4096;
	applier->heard_most =
		grow_buffer(applier->events, SO_RCVBUFFORCE, SO_RCVBUF, EVENTS_QUEUE / 2) / 16;
	r = monitor_listen(applier, true);
	if (r < 0)
		log_fatal(r, "cannot listen to nftables");
}

static int listen_at(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	errno = ENAMETOOLONG;
	if (!text_copy(address.sun_path, sizeof(address.sun_path), path) ||
	    (unlink(path) < 0 && errno != ENOENT) ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || chmod(path, 0666) < 0 ||
	    listen(fd, 4) < 0)
		log_fatal(-errno, "cannot listen at %s", path);
	return fd;
}

int setup_supervisor(const struct applier *applier, const struct arguments *arguments)
{
	uint64_t allowed = 0;

	if (!arguments->peer && !arguments->listen)
		return SUPERVISOR_FD;
	if (arguments->peer && text_to_number(arguments->peer, UINT32_MAX, &allowed) < 0) {
		const struct passwd *user = getpwnam(arguments->peer);

		if (!user)
			log_fatal(0, "--peer: there is no user \"%s\"", arguments->peer);
		allowed = user->pw_uid;
	}

	/* Without a path, systemd has passed the listening socket as its first. */
	CLEANUP(closep) int listener = arguments->listen ? listen_at(arguments->listen) : 3;
	for (notify_send(applier->notify, "READY=1");; notify_send(applier->notify, "WATCHDOG=1")) {
		struct ucred peer = { .uid = (uid_t)-1 };
		socklen_t length = sizeof(peer);

		if (!poll_until(&(struct pollfd){ listener, POLLIN, 0 }, 1,
				clock_monotonic() + SECOND))
			continue;

		int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		if (fd < 0)
			log_fatal(-errno, "cannot accept the supervisor");
		if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
		    (peer.uid == allowed || peer.uid == 0))
			return fd;
		log_warning(0, "turned away process %d of user %u", peer.pid, peer.uid);
		close(fd);
	}
}
