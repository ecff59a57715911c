"""A machine under QEMU's software emulation, plugged into the lab's LAN as node n3."""

import re
import socket

from lab import API, debian
from lab.cluster import require
from lab.machine import PATH, Machine

END_OF_REPLY = re.compile(rb"\n--status (\d+)--\n$")
# What the guest runs to give the tests a shell, on its one virtio serial port.
SHELL = f"""#!/bin/sh
export PATH={PATH}
until port=$(ls /dev/vport*p1 2>/dev/null); do sleep 1; done
exec sh <>"$port" >&0 2>&0
"""


class Qemu(Machine):
    """`argv` names the emulator, the board and what to boot. A context manager."""

    name, ips = "n3", ("192.168.77.13", "fd77::13")
    patience = 300

    def __init__(self, lab, argv):
        require(argv[0])
        self.lab, self.console = lab, lab.dir / f"{argv[0]}.console"
        self.port, theirs = socket.socketpair()
        self.port.settimeout(2 * self.patience)
        lab.lan.ip_batch("tuntap add n3 mode tap", "link set n3 master br0 up")
        with theirs:
            self.process = lab.lan.spawn([
                *argv, "-accel", "tcg", "-m", "1536", "-nodefaults", "-no-reboot",
                "-display", "none", "-serial", f"file:{self.console}",
                "-netdev", "tap,id=lan,ifname=n3,script=no,downscript=no",
                "-device", "virtio-net-pci,netdev=lan,romfile=", "-device", "virtio-rng-pci",
                "-chardev", f"socket,id=shell,fd={theirs.fileno()}",
                "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=shell",
            ], self.console.with_suffix(".log"), pass_fds=[theirs.fileno()])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.lab.lan.ip_batch("link delete n3")

    def attempt(self, script):
        self.port.sendall(
            f"(set -e\n{script}\n) </dev/null; printf '\\n--status %d--\\n' $?\n".encode())
        reply = b""
        while not (end := END_OF_REPLY.search(reply)):
            part = self.port.recv(65536)
            assert part, f"QEMU has ended:\n{debian.run('tail', *self.lab.dir.glob('qemu-*'))}"
            reply += part
        return int(end[1]), reply[:end.start()].decode(errors="replace")

    def join_lan(self):
        """It routes for host `outside`, and reaches the pods of n2."""
        (ip, ip6), n2 = self.ips, self.lab.n2
        self.run(f"""
            until ip link set eth0 up; do sleep 1; done
            ip link set lo up
            ip addr add {ip}/24 dev eth0; ip addr add {ip6}/64 dev eth0 nodad
            ip route add default via {API}; ip route add ::/0 via {self.lab.lan.ip6}
            ip route add 10.244.2.0/24 via {n2.ip}; ip route add fd44:0:2::/64 via {n2.ip6}
            cd /proc/sys/net
            echo 1 >ipv4/ip_forward; echo 1 >ipv6/conf/all/forwarding
            echo 0 >ipv4/conf/all/send_redirects; echo 0 >ipv4/conf/eth0/send_redirects""")
        self.lab.outside.ip_batch(f"route replace 10.96.0.0/16 via {ip}",
                                  f"route replace fd96::/112 via {ip6}", "neigh flush dev eth0")
