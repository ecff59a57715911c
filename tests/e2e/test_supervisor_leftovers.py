"""What kube-proxy leaves outside nftables is named, with commands that do remove it."""

import pytest

from lab import Host

pytestmark = pytest.mark.sluice_only

IPVS_TABLE = """\
IP Virtual Server version 1.2.1 (size=4096)
Prot LocalAddress:Port Scheduler Flags
  -> RemoteAddress:Port Forward Weight ActiveConn InActConn
TCP  0A600001:01BB rr
  -> C0A84D01:192B      Masq    1      0          0
TCP  C0A84DC8:192B rr
UDP  [fd96:0000:0000:0000:0000:0000:0000:000a]:0035 rr
FWM  00000001 rr
"""


@pytest.fixture
def host():
    """A namespace of its own, since a legacy table cannot be unloaded."""
    return Host("leftovers", "192.168.77.50", "fd77::50")


def warnings(host, build):
    done = host.attempt(build / "sluice", "--init-only", "--conntrack-max-per-core=0")
    assert done.returncode == 0, done.stderr
    return [line for line in done.stderr.splitlines() if "warning" in line]


def test_looking_creates_no_legacy_table(host, build):
    assert warnings(host, build) == []
    for family in ("ip", "ip6"):
        assert host.run("cat", f"/proc/self/net/{family}_tables_names") == ""


@pytest.mark.parametrize("tool", ["iptables-legacy", "ip6tables-legacy"])
def test_legacy_rules_are_named_until_the_remedy_is_run(host, build, tool):
    for rule in ("nat -N KUBE-SERVICES", "nat -N KUBE-SVC-X", "nat -A KUBE-SERVICES -j KUBE-SVC-X",
                 "filter -N KUBE-SERVICES", "filter -N KUBE-FIREWALL",
                 "filter -A KUBE-FIREWALL -j RETURN"):
        host.run(tool, "-t", *rule.split())
    (warning,) = warnings(host, build)
    remedy = warning.partition("run: ")[2]
    assert remedy == f"{tool} -t nat -F KUBE-SERVICES"
    host.run("sh", "-c", remedy)
    assert warnings(host, build) == []


def test_the_ipvs_interface_is_named_until_the_remedy_is_run(host, build):
    host.ip_batch("link add kube-ipvs0 type bridge", "addr add 10.96.0.1/32 dev kube-ipvs0")
    (warning,) = warnings(host, build)
    host.run("sh", "-c", warning.partition("run: ")[2])
    assert warnings(host, build) == []


def test_only_virtual_servers_on_that_interface_are_named(host, build):
    """Not every kernel has IPVS, so its table is a file here, in a mount namespace."""
    host.ip_batch("link add kube-ipvs0 type bridge", "addr add 10.96.0.1/32 dev kube-ipvs0",
                  "addr add fd96::a/128 dev kube-ipvs0")
    script = ('mount -t tmpfs tmpfs /proc && mkdir -p /proc/self/net && cat > /proc/self/net/ip_vs'
              ' && exec "$0" --init-only --conntrack-max-per-core=0')
    done = host.attempt("unshare", "--mount", "sh", "-c", script, build / "sluice",
                        stdin=IPVS_TABLE)
    assert "ipvsadm -D -t 10.96.0.1:443; ipvsadm -D -u [fd96::a]:53; then" in done.stderr
    assert "192.168.77.200" not in done.stderr
