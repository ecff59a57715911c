"""The clusters to measure on. Each is loaded once, and its etcd data is kept in the cache.

The filler Services' endpoints are never sent a packet. Only the canaries are, whose endpoints are
the lab's pods.
"""

import base64
import concurrent.futures
import contextlib
import dataclasses
import functools
import http.client
import ipaddress
import json
import uuid

from lab import CACHE
from lab.objects import NOT_READY, READY, SERVICES, SLICES, endpoint, endpoint_slice, service

CANARIES = ("a-canary", "s5-canary", "z-canary")  # first, middle and last in the API's order
SLICE_SIZE = 100  # as the EndpointSlice controller cuts them
NODE_COUNT = 1000
MOST_NODE_PORTS = 2000
# The API server counts every allocated address to allocate one more, so 50,000 Services would take
# hours. Past this many, those with no NodePort are stored as copies of an earlier one.
MOST_ALLOCATIONS = 1000
IP_ADDRESSES = "/apis/networking.k8s.io/v1/ipaddresses"


def cluster_ip(i):
    return str(ipaddress.ip_address("10.96.1.0") + i)


@functools.cache
def stored_text(lab, path):
    return lab.api("GET", path, raw=True).decode()


def store_copy(lab, model, i, endpoints):
    """Write Service number i, its IPAddress and its slice into etcd as number `model` has them."""
    def put(key, path, **changes):
        text = stored_text(lab, path)
        for old, new in ((f"s{model}", f"s{i}"), (f"s{model}-0", f"s{i}-0"),
                         (cluster_ip(model), cluster_ip(i))):
            text = text.replace(f'"{old}"', f'"{new}"')
        body = json.loads(text) | changes
        body["metadata"] |= {"uid": str(uuid.uuid4()), "resourceVersion": ""}
        return {"requestPut": {"key": base64.b64encode(f"/registry/{key}".encode()).decode(),
                               "value": base64.b64encode(json.dumps(body).encode()).decode()}}
    puts = [put(f"services/specs/default/s{i}", f"{SERVICES}/s{model}"),
            put(f"ipaddresses/{cluster_ip(i)}", f"{IP_ADDRESSES}/{cluster_ip(model)}"),
            put(f"endpointslices/default/s{i}-0", f"{SLICES}/s{model}-0", endpoints=endpoints)]
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 2379)) as etcd:
        with lab.lan.inside():
            etcd.request("POST", "/v3/kv/txn", json.dumps({"success": puts}))
        reply = etcd.getresponse()
        assert reply.status == 200, reply.read()


def filler_endpoints(first, name, count, unready=()):
    return [{
        "addresses": [str(ipaddress.ip_address("10.128.0.0") + n)],
        "conditions": NOT_READY if j in unready else READY,
        "nodeName": f"node-{n % NODE_COUNT}" if n % NODE_COUNT else "n1",
        "zone": f"zone{j % 3}",
        "targetRef": {"kind": "Pod", "namespace": "default", "name": f"{name}-7d9c6b5f48-{j:05}",
                      "uid": str(uuid.UUID(int=n))},
    } for j, n in enumerate(range(first, first + count))]


@dataclasses.dataclass
class Workload:
    """Many Services, one in ten with a NodePort. `affinity` is the percentage with ClientIP."""

    services: int
    endpoints: int
    affinity: int = 0

    moving = CANARIES[1]  # the Service whose updates are timed
    turns = (("b", "c"), ("a",))  # the endpoints that it alternates between

    @property
    def title(self):
        sticky = f", {self.affinity}% with affinity" if self.affinity else ""
        return f"{self.services:,} Services of {self.endpoints:,} endpoints{sticky}"

    @property
    def etcd_data(self):
        return CACHE / f"etcd-{self.services}x{self.endpoints}-{self.affinity}"

    def filler_slice(self, i, unready=()):
        return endpoint_slice(
            f"s{i}", filler_endpoints(i * self.endpoints, f"s{i}", self.endpoints, unready))

    def create(self, lab, i):
        spec = {"clusterIP": cluster_ip(i), "selector": {"app": f"s{i}"}}
        if i % 10 == 0 and i // 10 < MOST_NODE_PORTS:
            spec["type"] = "NodePort"
            spec["ports"] = [{"name": "web", "port": 80, "nodePort": 30100 + i // 10}]
        if i % 100 < self.affinity:
            spec["sessionAffinity"] = "ClientIP"
        if i < MOST_ALLOCATIONS or "type" in spec:
            # Unchecked, since an interrupted load may have left them there already.
            lab.api("POST", SERVICES, service(f"s{i}", **spec), check=False)
            lab.api("POST", SLICES, self.filler_slice(i), check=False)
        else:
            model = 1 if "sessionAffinity" in spec else 99
            store_copy(lab, model, i, self.filler_slice(i)["endpoints"])

    def churn(self, dice):
        """A slice in which some pods have turned unready, as in a rolling update."""
        count = min(dice.randint(1, 3), self.endpoints - 1)
        return self.filler_slice(dice.randrange(self.services),
                                 dice.sample(range(self.endpoints), count))

    def load(self, lab):
        """Create what the cached data lacks. Returns the ClusterIPs that packets are sent to."""
        if "spec" not in lab.api("GET", f"{SERVICES}/{CANARIES[-1]}", check=False):
            with concurrent.futures.ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda i: self.create(lab, i), range(self.services)))
            # The server's allocator does not know of the copies' addresses, so it must not choose.
            for n, name in enumerate(CANARIES, 201):
                lab.put(SLICES, endpoint_slice(name, [endpoint(lab.pods["a"])]))
                lab.put(SERVICES, service(name, clusterIP=f"10.96.0.{n}"))
        for path in (SERVICES, SLICES):
            others = lab.api("GET", f"{path}?limit=1")["metadata"]["remainingItemCount"]
            assert others >= self.services, f"{self.etcd_data} is incomplete: delete it"
        return {name: lab.api("GET", f"{SERVICES}/{name}")["spec"]["clusterIP"]
                for name in (*CANARIES, self.moving)}


class OneLargeService(Workload):
    """A Service whose endpoints change one at a time.

    Its NodePort serves them all. Its ClusterIP has internal policy Local, and so leads to the one
    local endpoint: when that is replaced, a packet can tell.
    """

    moving = "s0"
    turns = (("b",), ("a",))

    @property
    def title(self):
        return f"One Service of {self.endpoints:,} endpoints"

    def part(self, number, unready=()):
        endpoints = filler_endpoints(number * SLICE_SIZE, "s0", SLICE_SIZE, unready)
        return endpoint_slice("s0", [{**e, "nodeName": "n2"} for e in endpoints], suffix=number + 1)

    def create(self, lab, _):
        lab.put(SERVICES, service("s0", type="NodePort", internalTrafficPolicy="Local"))
        for number in range(self.endpoints // SLICE_SIZE):
            lab.put(SLICES, self.part(number))

    def churn(self, dice):
        return self.part(0, unready=[dice.randrange(SLICE_SIZE)])


WORKLOADS = {
    "1k": Workload(1000, 10),
    "10k": Workload(10000, 10),
    "wide": Workload(5000, 50),
    "50k": Workload(50000, 2),
    "affinity": Workload(10000, 10, 50),
    "large-service": OneLargeService(1, 5000),
}


def named(name):
    """One of WORKLOADS, or SERVICESxENDPOINTS."""
    if name in WORKLOADS:
        return WORKLOADS[name]
    services, endpoints = name.split("x")
    return Workload(int(services), int(endpoints))
