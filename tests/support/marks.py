"""Marks that parametrize the layout of the `mirror` fixture."""

import pytest

from portal.demo.layout import SOURCE_KINDS

all_mirror_kinds = pytest.mark.parametrize("mirror_kind", SOURCE_KINDS)
archives_and_s3_mirrors = pytest.mark.parametrize("mirror_kind", ["archives", "s3"])
bucket_mirrors = pytest.mark.parametrize("mirror_kind", ["s3", "gcs"])
s3_mirror = pytest.mark.parametrize("mirror_kind", ["s3"])
