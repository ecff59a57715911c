"""What a tenant's Service cannot capture (CVE-2020-8554), by default and under the limits."""

import pytest

pytestmark = pytest.mark.sluice_only


def test_an_external_ip_never_captures_a_cluster_ip(w):
    """F20: even when the thief is the older Service."""
    thief = w.service([w.d], name="a-thief", externalIPs=["10.96.0.50"])
    w.barrier()
    w.service([w.a], name="victim", clusterIP="10.96.0.50")
    w.expect(w.client, "10.96.0.50", 80, "a")
    w.proxy.logged("warning", "default/a-thief", "10.96.0.50")
    w.endpoints("victim", [])
    w.expect(w.client, "10.96.0.50", 80, "refused")
    w.expect(w.client, thief.ip, 80, "d")


def test_reserved_addresses_are_never_front_ends(w):
    reserved = ["127.0.0.1", "169.254.20.10", "224.0.0.251", "::1", "fe80::1", "ff02::fb"]
    s = w.service([w.a], dual=True, type="LoadBalancer")
    w.ingress(s.name, *reserved, "203.0.113.1")
    w.expect(w.client, "203.0.113.1", 80, "a")
    w.barrier()
    assert not {ip for ip, _, _ in w.elements()["frontends"]} & set(reserved)
    w.proxy.logged("warning", f"default/{s.name}")
    assert not w.proxy.audit("refusal")


@pytest.mark.flags("--allowed-cidrs=10.96.0.0/16,fd96::/112,203.0.113.0/24")
def test_allowed_cidrs(w):
    """F20: the offending front end alone is skipped, and reported."""
    s = w.service([w.a], dual=True, type="LoadBalancer", ports=[{"name": "web", "port": 8080}],
                  externalIPs=[w.n2.ip, w.n2.ip6, "203.0.113.2"])
    w.ingress(s.name, "203.0.113.1", w.c.ip)
    w.barrier()
    for ip in (*s.ips, "203.0.113.1", "203.0.113.2"):
        w.expect(w.client, ip, 8080, "a")
    w.expect(w.outside, w.n1.ip, s.node_port, "a")
    for host, ip in ((w.n2, w.n2.ip), (w.n2, w.n2.ip6), (w.c, w.c.ip)):
        assert w.answers(w.client, ip, 8080) == {host.name}
    w.proxy.logged("warning", f"default/{s.name}", w.n2.ip)
    w.proxy.metric("sluice_skipped_objects")
    assert not w.proxy.audit("refusal")


@pytest.mark.flags("--protected-ports=22,8080,30020-30029")
def test_protected_ports(w):
    """F20: a node's own ports are safe from external front ends; a ClusterIP may use them."""
    ports = [{"name": "web", "port": 8080, "nodePort": 30030},
             {"name": "other", "port": 8081, "nodePort": 30029}]
    s = w.service([w.a], type="NodePort", ports=ports, externalIPs=[w.n1.ip])
    w.endpoints(s.name, [w.b], suffix="1", ports=[{"name": "other", "port": 8080}])
    w.barrier()
    assert {port: w.answers(w.outside, w.n1.ip, port) for port in (8080, 8081, 30029, 30030)} \
        == {8080: {"n1"}, 8081: {"b"}, 30029: {"refused"}, 30030: {"a"}}
    w.expect(w.client, s.ip, 8080, "a")
    w.proxy.logged("warning", f"default/{s.name}", "30029")
    assert not w.proxy.audit("refusal")


def test_a_new_limit_removes_what_is_already_there(w):
    s = w.service([w.a], externalIPs=[w.n1.ip], ports=[{"name": "web", "port": 8080}])
    w.expect(w.outside, w.n1.ip, 8080, "a")
    w.restart("--protected-ports=8080")
    w.expect(w.outside, w.n1.ip, 8080, "n1")
    w.expect(w.client, s.ip, 8080, "a")
