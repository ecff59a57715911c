"""Makes an OCI image archive of a staged tree and the libraries that its programs load.

The libraries come from this machine's Debian packages, whose records go into the image for
vulnerability scanners. It needs no daemon and no privilege, and equal inputs give equal bytes.
"""

import argparse
import dataclasses
import gzip
import hashlib
import io
import json
import re
import struct
import subprocess
import tarfile
from pathlib import Path, PurePosixPath

APPLIER = "/usr/libexec/sluice/sluice-applier"
AUTHORITIES = "ca-certificates"
CAP_NET_ADMIN = 12
VFS_CAP_REVISION_2 = 0x02000000
# cap_net_admin=ip. Kubernetes has no ambient capabilities, so this is how a container that is not
# root keeps one. It is not "effective", so the program still starts where the capability is denied.
NET_ADMIN = struct.pack("<5I", VFS_CAP_REVISION_2, 1 << CAP_NET_ADMIN, 1 << CAP_NET_ADMIN, 0, 0)
ACCOUNTS = {"root": 0, "sluice": 64710, "sluice-applier": 64711}
OCI_ARCHITECTURES = {"i386": "386", "armhf": "arm", "ppc64el": "ppc64le"}
MEDIA = "application/vnd.oci.image"


@dataclasses.dataclass
class File:
    data: bytes
    mode: int = 0o644
    capabilities: bytes = b""


@dataclasses.dataclass
class Link:
    target: str


@dataclasses.dataclass
class Folder:
    pass


Tree = dict[str, File | Link | Folder]


def output(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, text=True, stdout=subprocess.PIPE).stdout


def add_from_host(tree: Tree, path: Path) -> None:
    """Copy a file of this machine, with every symbolic link on the way to it."""
    for step in (*reversed(path.parents), path):
        if step.is_symlink():
            tree[str(step)] = Link(str(step.readlink()))
            target = step.parent / step.readlink() / path.relative_to(step)
            add_from_host(tree, target)
            return
    tree[str(path.resolve())] = File(path.read_bytes(), path.stat().st_mode & 0o755)


def libraries(program: Path) -> set[Path]:
    listing = output("ldd", program)
    if "not found" in listing:
        raise SystemExit(f"{program} lacks a library:\n{listing}")
    return {Path(found) for found in re.findall(r"(/\S+) \(0x", listing)}


def owners(paths: set[Path]) -> set[str]:
    """The packages of these files. dpkg may know one by its name from before /usr was merged."""
    wanted = {str(path.resolve()).removeprefix("/usr") for path in paths}
    found = {}
    for line in output("dpkg-query", "--search", "*/lib*.so*").splitlines():
        package, _, name = line.partition(": ")
        if not package.startswith(("diversion", "local diversion")):
            found[name.removeprefix("/usr")] = package
    if unowned := wanted - found.keys():
        raise SystemExit(f"scanners would miss what no package owns: {', '.join(sorted(unowned))}")
    return {found[name] for name in wanted}


def add_packages(tree: Tree, packages: set[str]) -> None:
    """What scanners read, and the licences."""
    tree["/var/lib/dpkg/status"] = File(
        output("dpkg-query", "--status", *sorted(packages)).encode() + b"\n")
    tree["/etc/os-release"] = File(Path("/etc/os-release").read_bytes())
    add_from_host(tree, Path("/etc/debian_version"))
    for package in packages:
        licence = Path("/usr/share/doc", package.partition(":")[0], "copyright")
        tree[str(licence)] = File(licence.read_bytes())
    for licence in Path("/usr/share/common-licenses").iterdir():
        add_from_host(tree, licence)


def authorities() -> bytes:
    """The package's own. This machine's bundle may also trust local ones."""
    listed = output("dpkg-query", "--listfiles", AUTHORITIES).splitlines()
    return b"\n".join(Path(name).read_bytes() for name in sorted(listed)
                      if name.startswith("/usr/share/ca-certificates/") and name.endswith(".crt"))


def system_files() -> Tree:
    users = "".join(f"{name}:x:{n}:{n}::/:/nonexistent\n" for name, n in ACCOUNTS.items())
    groups = "".join(f"{name}:x:{n}:\n" for name, n in ACCOUNTS.items())
    return {
        "/etc/passwd": File(users.encode()),
        "/etc/group": File(groups.encode()),
        "/etc/nsswitch.conf": File(b"passwd: files\ngroup: files\nhosts: files dns\n"),
        "/etc/ssl/certs/ca-certificates.crt": File(authorities()),
        "/usr/local/bin/kube-proxy": Link("../../sbin/sluice"),
        "/run": Folder(),
        "/var/run": Link("../run"),
    }


def root_tree(staged: Path) -> Tree:
    tree = system_files()
    needed: set[Path] = set()
    for path in filter(Path.is_file, staged.rglob("*")):
        name, is_program = f"/{path.relative_to(staged)}", path.stat().st_mode & 0o100
        tree[name] = File(path.read_bytes(), 0o755 if is_program else 0o644,
                          NET_ADMIN if name == APPLIER else b"")
        if is_program:
            needed |= libraries(path)
    for library in needed:
        add_from_host(tree, library)
    add_packages(tree, {AUTHORITIES, *owners(needed)})
    return tree


def archive(tree: Tree, time: int) -> bytes:
    folders: Tree = {str(parent): Folder() for name in tree
                     for parent in PurePosixPath(name).parents[:-1]}
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for name, entry in sorted((folders | tree).items()):
            info, data = tarfile.TarInfo(name.lstrip("/")), b""
            info.mtime = time
            if isinstance(entry, Folder):
                info.type, info.mode = tarfile.DIRTYPE, 0o755
            elif isinstance(entry, Link):
                info.type, info.mode, info.linkname = tarfile.SYMTYPE, 0o777, entry.target
            else:
                data, info.mode, info.size = entry.data, entry.mode, len(entry.data)
                if entry.capabilities:
                    info.pax_headers = {
                        "SCHILY.xattr.security.capability": entry.capabilities.decode()}
            tar.addfile(info, io.BytesIO(data))
    return out.getvalue()


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def blob_path(data: bytes) -> str:
    return f"blobs/{digest(data).replace(':', '/')}"


def descriptor(kind: str, data: bytes) -> dict[str, object]:
    return {"mediaType": f"{MEDIA}.{kind}", "digest": digest(data), "size": len(data)}


def encode(value: object) -> bytes:
    return json.dumps(value).encode()


def configuration(layer: bytes, version: str) -> bytes:
    """It runs as root unless told otherwise, since kube-proxy's own pod names no user."""
    architecture = output("dpkg", "--print-architecture").strip()
    labels = {"title": "Sluice", "version": version, "licenses": "Apache-2.0"}
    return encode({
        "architecture": OCI_ARCHITECTURES.get(architecture, architecture),
        "os": "linux",
        "config": {
            "Entrypoint": ["/usr/sbin/sluice"],
            "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"],
            "Labels": {f"org.opencontainers.image.{key}": text for key, text in labels.items()},
        },
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
    })


def image_layout(layer: bytes, name: str, version: str) -> Tree:
    packed, config = gzip.compress(layer, 6, mtime=0), configuration(layer, version)
    manifest = encode({"schemaVersion": 2, "mediaType": f"{MEDIA}.manifest.v1+json",
                       "config": descriptor("config.v1+json", config),
                       "layers": [descriptor("layer.v1.tar+gzip", packed)]})
    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": version}
    files = {
        "oci-layout": encode({"imageLayoutVersion": "1.0.0"}),
        "index.json": encode({"schemaVersion": 2, "manifests": [
            descriptor("manifest.v1+json", manifest) | {"annotations": names}]}),
        # For `docker load`.
        "manifest.json": encode([{"Config": blob_path(config), "RepoTags": [name],
                                  "Layers": [blob_path(packed)]}]),
        **{blob_path(blob): blob for blob in (packed, config, manifest)},
    }
    return {f"/{path}": File(data) for path, data in files.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", required=True, help="the image's name, with its tag")
    parser.add_argument("--version", required=True)
    parser.add_argument("--time", required=True, type=int, help="of every file, in Unix seconds")
    parser.add_argument("staged", type=Path, help="the tree that `make install-programs` left")
    parser.add_argument("archive", type=Path)
    given = parser.parse_args()

    layer = archive(root_tree(given.staged), given.time)
    size = given.archive.write_bytes(
        archive(image_layout(layer, given.name, given.version), given.time))
    print(f"{given.archive}: {given.name}, {size / 1e6:.1f} MB, {len(layer) / 1e6:.1f} MB unpacked")


if __name__ == "__main__":
    main()
