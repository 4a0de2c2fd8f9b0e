"""Packs an optimised build as bx-mcp-VERSION-TARGET.tar.gz, with its checksum, and prints its path.

Usage: python3 pack_tarball.py BUILT TARGET OUT_DIR
BUILT is the folder in which cargo left the binary, such as target/release.

The archive says nothing of who packed it, or when. The `tar` of macOS has no options for that.
"""

import gzip
import hashlib
import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = "bx-mcp"
COMPLETIONS = {"bash": "bx-mcp.bash", "fish": "bx-mcp.fish", "zsh": "_bx-mcp"}


def contents(built: Path, target: str) -> dict[str, bytes]:
    """The tarball's files, by their path in its one folder."""
    files = {PROGRAM: (built / PROGRAM).read_bytes()}
    # host/build.rs has built the libraries already, to embed them.
    folder = built / "bundled" / target / built.name
    libraries = [path for path in folder.glob("lib*") if path.suffix in (".so", ".dylib")]
    if not libraries:
        sys.exit(f"there are no bundled plugins in {folder}; a debug build has none")
    for library in libraries:
        code = library.read_bytes()
        if code not in files[PROGRAM]:
            sys.exit(f"{library} is not the copy that is in {built / PROGRAM}; build again")
        files[f"plugins/{library.stem.removeprefix('lib')}/{library.name}"] = code
    for shell, name in COMPLETIONS.items():
        command = [str(built / PROGRAM), "completions", shell]
        files[f"completions/{name}"] = subprocess.check_output(command)
    files["include/bx_plugin.h"] = (ROOT / "plugin-api/abi/include/bx_plugin.h").read_bytes()
    for pattern in ("README.md", "LICENSE-*", "docs/**/*"):
        for path in filter(Path.is_file, ROOT.glob(pattern)):
            files[path.relative_to(ROOT).as_posix()] = path.read_bytes()
    return files


def source_time() -> int:
    """That of the last commit, or 0 outside a repository."""
    command = ["git", "-C", str(ROOT), "log", "-1", "--format=%ct"]
    commit = subprocess.run(command, capture_output=True, check=False).stdout
    return int(os.environ.get("SOURCE_DATE_EPOCH") or commit or 0)


def pack(folder: str, files: dict[str, bytes]) -> bytes:
    packed, time = io.BytesIO(), source_time()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for path, data in sorted(files.items()):
            entry = tarfile.TarInfo(f"{folder}/{path}")
            entry.size, entry.mtime = len(data), time
            entry.mode = 0o755 if path == PROGRAM else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    built, target, out = Path(sys.argv[1]).absolute(), sys.argv[2], Path(sys.argv[3])
    version = subprocess.check_output([built / PROGRAM, "--version"], text=True).split()[-1]
    name = f"{PROGRAM}-{version}-{target}"
    packed = pack(name, contents(built, target))
    out.mkdir(parents=True, exist_ok=True)
    tarball = out / f"{name}.tar.gz"
    tarball.write_bytes(packed)
    Path(f"{tarball}.sha256").write_text(f"{hashlib.sha256(packed).hexdigest()}  {tarball.name}\n")
    print(tarball)


if __name__ == "__main__":
    main()
