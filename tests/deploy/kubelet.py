"""The kubelet's part, for a pod that runs as a plain process with its volumes under one folder."""

import re
import sys
from contextlib import suppress


def project(folder, files):
    """Writes a volume as the kubelet does: links into a folder that one rename replaces."""
    current = folder / "..data"
    if current.exists() and files == {each.name: each.read_text() for each in current.iterdir()}:
        return
    version = folder / f"..{len(list(folder.glob('..*')))}"
    version.mkdir(parents=True)
    for name, text in files.items():
        (version / name).write_text(text)
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(current)
    for name in files:
        with suppress(FileExistsError):
            (folder / name).symlink_to(f"..data/{name}")
    for link in folder.iterdir():
        if not link.exists():
            link.unlink()


def lay_out(root, pod, config_map, secrets, arguments=None):
    """Writes the pod's volumes under `root`, and gives its command with every path moved there."""
    (container,) = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}

    def moved(text):
        return re.sub(r"(?<!\S)/(config|secrets|accounts)\b", rf"{root}/\1", text)

    for mount in container["volumeMounts"]:
        assert "subPath" not in mount
        match volumes[mount["name"]]:
            case {"secret": {"secretName": name}}:
                files = secrets[name]
            case {"projected": {"sources": sources}}:
                names = [source["secret"]["name"] for source in sources]
                files = {key: text for name in names for key, text in secrets[name].items()}
            case {"configMap": {"name": name}} if name == config_map["metadata"]["name"]:
                files = {key: moved(text) for key, text in config_map["data"].items()}
            case _:
                files = {}
        project(root / mount["mountPath"].lstrip("/"), files)
    environment = [f"{each['name']}={each['value']}" for each in container.get("env", [])]
    entry_point = ["env", "-i", f"TMPDIR={root}/tmp", *environment, sys.executable, "-m", "bridge"]
    return [*entry_point, *map(moved, arguments or container["args"])]
