"""One proxy on one workload, with its default settings. CPU and memory count all its processes."""

import contextlib
import itertools
import os
import random
import re
import signal
import statistics
import time
from pathlib import Path

from lab import KUBE, World, until
from lab.objects import SLICES, endpoint, endpoint_slice
from lab.proxy import is_running
from lab.waiting import every

from .workloads import CANARIES

CHURN_PER_SECOND = 20
CONNECTIONS = 2000
QUIET_UPDATES = 6
# Longer than kube-proxy's minimum sync period, so that its rate limit is not what is timed.
QUIET_SECONDS = 1.5
SETTLE_SECONDS = 3


class Capped(Exception):
    """The run's time ended after this many seconds of waiting."""


def cpu_seconds(proxy):
    total = 0
    for pid in proxy.pids():
        with contextlib.suppress(OSError):
            reaped = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
            total += sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
            total += time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid() names its clock
    return total


def kib_fields(path, *names):
    text = Path(path).read_text()
    return sum(int(kib) for name in names for kib in re.findall(rf"^{name}: +(\d+)", text, re.M))


def memory_mib(proxy):
    """Proportional set size, so that a library mapped by several processes counts once."""
    kib = 0
    for pid in proxy.pids():
        with contextlib.suppress(OSError):
            kib += kib_fields(f"/proc/{pid}/smaps_rollup", "Pss")
    return kib / 1024


def settled_kernel_mib():
    """The whole machine's, once the kernel has finished its deferred freeing."""
    readings = []
    while len(readings) < 4 or (readings[-4] - readings[-1] > 0.1 and len(readings) < 120):
        time.sleep(0.5)
        readings.append(kib_fields("/proc/meminfo", "SUnreclaim", "VmallocUsed") / 1024)
    return readings[-1]


def connect_us(origin, ip, port):
    with origin.socket(ip) as s:
        start = time.perf_counter()
        s.connect((ip, port))
        return (time.perf_counter() - start) * 1e6


class Run:
    """`figures` gains each measurement as it is made. `capped` names one that is a lower bound."""

    def __init__(self, lab, build, workload, ips, name):
        self.lab, self.workload, self.ips, self.name = lab, workload, ips, name
        self.world = World(lab, build)
        self.turns = itertools.cycle(workload.turns)
        self.figures, self.capped, self.proxy, self.deadline = {}, None, None, None

    def start(self):
        w = self.world
        if self.name == "sluice":
            argv = [*w.command, *w.arguments(), f"--control-socket={w.control_socket}"]
        else:
            argv = [KUBE / "kube-proxy", *w.arguments(mode=self.name)]
        self.proxy = w.launch(argv)

    def stop(self):
        pids = self.proxy.pids()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.proxy.process.wait()
        until(lambda: not any(map(is_running, pids)), 3600, "nft leaves the kernel")

    def point(self, service, pods):
        endpoints = [endpoint(getattr(self.world, name)) for name in pods]
        self.lab.put(SLICES, endpoint_slice(service, endpoints))

    def wait(self, start, done):
        """Seconds from `start` until done(timeout) holds. Polling adds 2% at most."""
        while True:
            spent = time.monotonic() - start
            if done(max(0.002, spent / 100)):
                return time.monotonic() - start
            self.proxy.assert_running()
            if time.monotonic() > self.deadline:
                raise Capped(spent)
            time.sleep(max(0.0001, spent / 100))

    def reaches(self, service, pods, timeout):
        who, _ = self.lab.client.ask(self.ips[service], 80, timeout=timeout)
        return who.partition(":")[0] in pods

    def all_answer(self, timeout):
        return all(self.reaches(service, ("a", "n1"), timeout) for service in self.ips)

    def update_ms(self):
        """From sending a slice to a new connection reaching its endpoint; and the write alone."""
        pods, start = next(self.turns), time.monotonic()
        self.point(self.workload.moving, pods)
        written = time.monotonic() - start

        def moved(_):
            who, seen = self.lab.client.ask(self.ips[self.workload.moving], 80, timeout=2)
            assert seen, f"a connection was {who} during an update"
            return who.partition(":")[0] in pods
        return self.wait(start, moved) * 1000, written * 1000

    def time_a_start(self, duration, peak, done):
        """Start the proxy, and record the two figures of these names."""
        samples, start = [], time.monotonic()
        self.start()

        def sample():
            began = time.monotonic()
            samples.append(memory_mib(self.proxy))
            time.sleep(20 * (time.monotonic() - began))  # stay out of a large process's way
        with every(0.05, sample):
            try:
                self.figures[duration] = self.wait(start, done)
            except Capped as cap:
                self.figures[duration], self.capped = cap.args[0], duration
                raise
            time.sleep(SETTLE_SECONDS)
        self.figures[peak] = max(samples)

    # The stages, in order

    def cold_start(self):
        self.time_a_start("cold_start_s", "peak_mib", self.all_answer)
        self.figures["start_cpu_s"] = cpu_seconds(self.proxy)

    def connections(self):
        pods = self.lab.pods
        pairs = [(connect_us(self.lab.client, self.ips[CANARIES[-1]], 80),
                  connect_us(pods["c"], pods["d"].ip, 8080)) for _ in range(CONNECTIONS)]
        self.figures["connect_us"], self.figures["direct_us"] = map(statistics.median, zip(*pairs))

    def quiet_updates(self):
        samples = []
        for _ in range(QUIET_UPDATES):
            time.sleep(QUIET_SECONDS)
            samples.append(self.update_ms())
        self.figures["update_ms"], self.figures["write_ms"] = map(statistics.median, zip(*samples))

    def churn(self, seconds):
        dice, samples = random.Random(1), []
        before, start = cpu_seconds(self.proxy), time.monotonic()
        with every(1 / CHURN_PER_SECOND, lambda: self.lab.put(SLICES, self.workload.churn(dice))):
            while time.monotonic() - start < seconds or len(samples) < 2:
                samples.append(self.update_ms())
                time.sleep(dice.uniform(0.05, 0.25))
        updates, writes = zip(*samples)
        self.figures |= {
            "churn_cpu_percent": 100 * (cpu_seconds(self.proxy) - before)
            / (time.monotonic() - start),
            "churn_median_ms": statistics.median(updates), "churn_max_ms": max(updates),
            "churn_write_ms": statistics.median(writes),
            "steady_mib": statistics.median(memory_mib(self.proxy) for _ in range(5))}

    def restart(self):
        """Until a change made during the stop is served."""
        self.stop()
        # An endpoint that it has never had: a restarted kube-proxy 1.34 does not refill the
        # chain of one that it had emptied and not yet deleted.
        self.point(self.workload.moving, ["n1"])
        self.time_a_start("restart_s", "restart_peak_mib",
                          lambda timeout: self.reaches(self.workload.moving, ["n1"], timeout))

    def repair(self):
        self.lab.n1.nft("flush ruleset")
        self.figures["repair_s"] = self.wait(time.monotonic(), self.all_answer)

    def kernel_memory(self):
        """What the kernel frees when the rules are flushed."""
        self.lab.n1.run("conntrack", "-F")
        loaded = settled_kernel_mib()
        self.lab.n1.attempt("nft", "flush", "ruleset", timeout=3600, check=True)
        freed = loaded - settled_kernel_mib()
        if "start_cpu_s" in self.figures:
            self.figures["kernel_mib"] = max(0, freed)

    def measure(self, cap, churn_seconds):
        """Run the stages until they end or `cap` seconds have passed."""
        for service in self.ips:
            self.point(service, ["a"])
        self.deadline, ended = time.monotonic() + cap, {}
        try:
            self.cold_start()
            self.connections()
            self.quiet_updates()
            self.churn(churn_seconds)
            self.restart()
            if self.name == "sluice":  # kube-proxy may take an hour
                self.repair()
        except Capped:
            ended = {"cap_s": cap, "capped": self.capped}
        except AssertionError as error:
            ended = {"error": str(error)}
        finally:
            self.stop()
        self.kernel_memory()
        return {"figures": self.figures, **ended}
