"""Services, EndpointSlices and Nodes as the control plane writes them."""

SERVICES = "/api/v1/namespaces/default/services"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
NODES = "/api/v1/nodes"
SERVICE_CIDR_OBJECTS = "/apis/networking.k8s.io/v1/servicecidrs"
ZONE_LABEL = "topology.kubernetes.io/zone"
READY = {"ready": True, "serving": True, "terminating": False}
NOT_READY = {"ready": False, "serving": False, "terminating": False}
DRAINING = {"ready": False, "serving": True, "terminating": True}
STOPPING = {"ready": False, "serving": False, "terminating": True}


def service(name, proto="TCP", labels=None, **spec):
    """A Service with port 80, named 'web', unless `spec` has ports of its own."""
    ports = [{"name": "web", "protocol": proto, "port": 80}]
    return {"metadata": {"name": name, "labels": labels or {}}, "spec": {"ports": ports, **spec}}


def endpoint(host, conditions=READY, v6=False, **more):
    return {"addresses": [host.ips[v6]], "nodeName": host.node, "conditions": conditions, **more}


def endpoint_slice(name, endpoints, proto="TCP", suffix="0", ports=None, address_type="IPv4"):
    """Slice NAME-SUFFIX of Service NAME. Port 'web' leads to 8080, unless `ports` is given."""
    return {
        "metadata": {"name": f"{name}-{suffix}", "labels": {"kubernetes.io/service-name": name}},
        "addressType": address_type,
        "ports": [{"name": "web", "protocol": proto, "port": 8080}] if ports is None else ports,
        "endpoints": endpoints,
    }


def node(host):
    """The Node for n1 or n2."""
    n = host.name[1:]
    return {
        "metadata": {"name": host.name, "labels": {ZONE_LABEL: f"zone{n}"}},
        "spec": {"podCIDRs": [f"10.244.{n}.0/24", f"fd44:0:{n}::/64"]},
        "status": {"addresses": [{"type": "InternalIP", "address": ip} for ip in host.ips]},
    }


def manifest(body):
    """The object as a manifest has it: with apiVersion, kind and namespace."""
    if "podCIDRs" in body.get("spec", {}):
        return {"apiVersion": "v1", "kind": "Node", **body}
    head = ({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice"}
            if "addressType" in body else {"apiVersion": "v1", "kind": "Service"})
    return {**head, **body, "metadata": {"namespace": "default", **body["metadata"]}}
