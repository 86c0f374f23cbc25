"""Copies the console's libraries into the package, so that nobody else needs npm."""

import subprocess
import tarfile
import tempfile
from pathlib import Path

VENDOR = Path(__file__).parents[1] / "src/moorage/server/console/static/vendor"
FILES_BY_PACKAGE = {
    "ansi_up@6.0.6": {"ansi_up.js": "ansi_up.js"},
    "htm@3.1.1": {"dist/htm.mjs": "htm.js"},
    "preact@11.3.0": {"dist/preact.mjs": "preact.js", "hooks/dist/hooks.mjs": "hooks.js"},
    "uplot@1.6.32": {"dist/uPlot.esm.js": "uplot.js", "dist/uPlot.min.css": "uplot.css"},
}


def main() -> None:
    VENDOR.mkdir(exist_ok=True)
    licences = []
    for package, files in FILES_BY_PACKAGE.items():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["npm", "pack", "--silent", package], cwd=folder, check=True)
            with tarfile.open(next(Path(folder).iterdir())) as archive:
                archive.extractall(folder, filter="data")
            unpacked = Path(folder, "package")
            for source, name in files.items():
                # A browser finds a module only by its path.
                code = (unpacked / source).read_text().replace('from"preact"', 'from"./preact.js"')
                (VENDOR / name).write_text(code.partition("//# sourceMappingURL")[0])
            licence = (unpacked / "LICENSE").read_text()
            licences.append(f"{package}: {', '.join(files.values())}\n\n{licence}")
    (VENDOR / "LICENSES.txt").write_text("\n\n".join(licences))


if __name__ == "__main__":
    main()
