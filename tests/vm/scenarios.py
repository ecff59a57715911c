"""What every guest must serve, as seen from host `outside`."""

from lab import objects

SLOW = {"seconds": 120, "timeout": 3}


def serves_every_kind_of_service(world, guest):
    outside, c, d = world.outside, world.c, world.d
    tcp = world.service([c, d], dual=True, type="NodePort")
    udp = world.service([c], "UDP", dual=True)
    sticky = world.service([c, d], dual=True, sessionAffinity="ClientIP")
    empty = world.service([], dual=True)
    for family, node_ip in enumerate(guest.ips):
        world.expect(outside, empty.ips[family], 80, "refused", **SLOW)
        world.expect(outside, tcp.ips[family], 80, "c d", **SLOW)
        world.expect(outside, node_ip, tcp.node_port, "c d", **SLOW)
        assert world.answers(outside, sticky.ips[family], 80, timeout=10) in ({"c"}, {"d"})

    # A flow and a pin both leave with their endpoint.
    flow = {"proto": "UDP", "sport": 5300, "count": 1, **SLOW}
    world.expect(outside, udp.ip, 80, "c", **flow)
    world.endpoints(udp.name, [d], "UDP")
    world.expect(outside, udp.ip, 80, "d", **flow)
    other = d if world.answers(outside, sticky.ip, 80, timeout=10) == {"c"} else c
    world.endpoints(sticky.name, [other, (c if other is d else d, objects.NOT_READY)])
    world.expect(outside, sticky.ip, 80, other.name, **SLOW)

    assert outside.get(guest.ips[0], 10256, "/healthz", timeout=30)[0] == 200
    return tcp
