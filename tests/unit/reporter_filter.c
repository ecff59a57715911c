/* Makes calls under the reporter's real filter, each in a child of its own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base.h"
#include "reporter/filter.h"

#define STREAM (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

/* The arguments name nothing real, so a call that got through would only fail. */
struct call {
	const char *name;
	long number, arguments[6];
};

static const struct call forbidden[] = {
	{ "open", SYS_openat, { AT_FDCWD } },
	{ "execute", SYS_execve },
	{ "clone", SYS_clone, { -1 } },
	{ "signal", SYS_kill, { INT32_MAX } },
	{ "signal a thread", SYS_tgkill, { -1, -1 } },
	{ "signal through F_SETOWN", SYS_fcntl, { -1, F_SETOWN } },
	{ "trace", SYS_ptrace, { -1, -1 } },
	{ "read a process", SYS_process_vm_readv, { -1 } },
	{ "Unix socket", SYS_socket, { AF_UNIX, STREAM } },
	{ "socket pair", SYS_socketpair, { AF_UNIX, STREAM } },
	{ "netlink socket", SYS_socket, { AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER } },
	{ "UDP socket", SYS_socket, { AF_INET, SOCK_DGRAM } },
	{ "SCTP socket", SYS_socket, { AF_INET, STREAM, IPPROTO_SCTP } },
	{ "connect", SYS_connect, { -1 } },
	{ "send to an address", SYS_sendto, { -1, 0, 0, MSG_FASTOPEN, 1 } },
	{ "connect by sending", SYS_sendmsg, { -1, 0, MSG_FASTOPEN } },
	{ "share a port", SYS_setsockopt, { -1, SOL_SOCKET, SO_REUSEPORT } },
	{ "map code", SYS_mmap, { 0, 0, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1 } },
	{ "make memory executable", SYS_mprotect, { 0, 0, PROT_EXEC } },
	{ "write to the audit log", SYS_write, { STDOUT_FILENO } },
};

static const struct call permitted[] = {
	{ "TCP socket", SYS_socket, { AF_INET, STREAM, IPPROTO_TCP } },
	{ "accept", SYS_accept4, { -1 } },
	{ "send", SYS_sendmsg, { -1, 0, MSG_NOSIGNAL } },
	{ "set an option", SYS_setsockopt, { -1, IPPROTO_TCP, TCP_NODELAY } },
};

static int wait_status_of(const struct call *call)
{
	const long *with = call->arguments;
	pid_t child = fork();
	int status;

	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
		if (reporter_confine() < 0)
			_exit(1);
		syscall(call->number, with[0], with[1], with[2], with[3], with[4], with[5]);
		syscall(SYS_exit_group, 0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

static void forbidden_calls_kill(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++) {
		int status = wait_status_of(&forbidden[i]);

		if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGSYS)
			fail_msg("'%s' got through, with status %#x", forbidden[i].name, status);
	}
}

static void serving_calls_pass(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(permitted); i++)
		if (wait_status_of(&permitted[i]) != 0)
			fail_msg("'%s' was stopped", permitted[i].name);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(forbidden_calls_kill),
					    cmocka_unit_test(serving_calls_pass) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
