"""Install conda-forge's PostgreSQL: `python -m ledgerfold.schema.embedded.download MAJOR PREFIX`.

Progress goes to stderr, and the reason for a failure to stdout.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def download(major: str, prefix: Path) -> None:
    with tempfile.TemporaryDirectory(dir=prefix) as scratch:
        records = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {major}.*"],
            gateway=rattler.Gateway(cache_dir=Path(scratch, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=Path(scratch, "packages"), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    major, prefix = sys.argv[1], Path(sys.argv[2])
    print(f"Downloading PostgreSQL {major} from conda-forge into {prefix}. This happens once.", file=sys.stderr)
    try:
        prefix.mkdir()
        asyncio.run(download(major, prefix))
    except KeyboardInterrupt:
        sys.exit(1)
    except Exception as error:  # The installer's errors share no narrower base.
        print(error)
        sys.exit(1)
