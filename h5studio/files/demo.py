"""The sample files that come with H5 Studio."""

import shutil
from pathlib import Path

from h5studio.files import session
from h5studio.files.output import Staging
from h5studio.files.resources import resource

FOLDS = ("shared_fold0.h5", "shared_fold1.h5", "shared_fold2.h5")
INDEPENDENT_FOLDS = ("independent_fold0.h5", "independent_fold1.h5")
IMAGES = "shapes.h5"


def working_copies(folder: Path | None = None) -> list[Path]:
    """Copies that can be edited and written beside, as the installed files cannot."""
    folder = folder or session.cache_folder() / "h5studio" / "samples"
    copies = [folder / name for name in (*FOLDS, *INDEPENDENT_FOLDS, IMAGES)]
    if missing := [copy for copy in copies if not copy.exists()]:
        with Staging(force=True) as staging:
            for copy in missing:
                shutil.copyfile(resource("demo", copy.name), staging.add(copy))
    return copies
